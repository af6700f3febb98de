//! Sets of seeds, as label selectors that can be intersected, subtracted and joined.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use sower_proto::{LabelSelector, Operator, names::CLUSTER_LABEL};

use super::symbol;

/// The seeds whose labels each have a value that is allowed.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Seeds(BTreeMap<String, Allowed>);

/// Values of one label. `None` stands for the lack of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Allowed {
    listed: BTreeSet<Option<String>>,
    is_all_but: bool,
}

impl Allowed {
    const ANY: Self = Self { listed: BTreeSet::new(), is_all_but: true };

    fn has(&self, value: Option<&str>) -> bool {
        self.listed.contains(&value.map(str::to_owned)) != self.is_all_but
    }

    fn not(&self) -> Self {
        Self { listed: self.listed.clone(), is_all_but: !self.is_all_but }
    }

    fn and(&self, other: &Self) -> Self {
        let is_all_but = self.is_all_but && other.is_all_but;
        let is_listed =
            |it: &&Option<String>| (self.has(it.as_deref()) && other.has(it.as_deref())) != is_all_but;
        Self { listed: self.listed.union(&other.listed).filter(is_listed).cloned().collect(), is_all_but }
    }

    /// No one selector says "none, or one of these".
    fn parts(self) -> Vec<Self> {
        if self.is_all_but || !self.listed.contains(&None) || self.listed.len() == 1 {
            return vec![self];
        }
        let (none, some) = self.listed.into_iter().partition(Option::is_none);
        [none, some].map(|listed| Self { listed, is_all_but: false }).into()
    }
}

impl Seeds {
    pub(super) fn labelled(key: &str, value: &str) -> Self {
        Self(
            [(key.to_owned(), Allowed { listed: [Some(value.to_owned())].into(), is_all_but: false })].into(),
        )
    }

    /// The seed of the cluster that another system calls `name`.
    pub(super) fn named(name: &str) -> Self {
        Self::labelled(CLUSTER_LABEL, &sower_plan::discovery::seed_name(name))
    }

    /// Those that a label selector matches, which may be text as for `kubectl -l`. `None` if there can be none.
    pub(super) fn parse(selector: &Value) -> Result<Option<Self>, String> {
        let selector: LabelSelector = match selector {
            Value::Null => LabelSelector::default(),
            Value::String(text) => text.parse()?,
            _ => {
                let is_known = |key: &&String| ["matchLabels", "matchExpressions"].contains(&&***key);
                if let Some(unknown) = super::entries(selector).map(|it| it.0).find(|key| !is_known(key)) {
                    return Err(format!("a selector has no field {unknown}"));
                }
                let mut given = selector.clone();
                given.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, it| !it.is_null()));
                serde_json::from_value(given).map_err(|error| format!("its selector is unsound: {error}"))?
            }
        };
        selector.check_operators()?;
        let equal = selector.match_labels.iter().map(|(key, value)| Self::labelled(key, value));
        let others = selector.match_expressions.iter().map(|it| {
            let values = it.values.iter().cloned().map(Some).collect();
            let (listed, is_all_but) = match it.operator {
                Operator::In => (values, false),
                Operator::NotIn => (values, true),
                Operator::Exists => ([None].into(), true),
                Operator::DoesNotExist => ([None].into(), false),
            };
            Self([(it.key.clone(), Allowed { listed, is_all_but })].into())
        });
        Ok(equal.chain(others).try_fold(Self::default(), |all, one| all.and(&one)))
    }

    fn allowed(&self, key: &str) -> Allowed {
        self.0.get(key).cloned().unwrap_or(Allowed::ANY)
    }

    fn with(&self, key: &str, allowed: Allowed) -> Option<Self> {
        let (mut seeds, is_possible) = (self.clone(), allowed.is_all_but || !allowed.listed.is_empty());
        seeds.0.insert(key.to_owned(), allowed);
        seeds.0.retain(|_, it| *it != Allowed::ANY);
        is_possible.then_some(seeds)
    }

    /// Those in both, if there can be any.
    pub(super) fn and(&self, other: &Self) -> Option<Self> {
        other
            .0
            .iter()
            .try_fold(self.clone(), |all, (key, allowed)| all.with(key, all.allowed(key).and(allowed)))
    }

    /// Those that are not in `other`, in parts that do not overlap.
    pub(super) fn without(&self, other: &Self) -> Vec<Self> {
        if self.and(other).is_none() {
            return vec![self.clone()];
        }
        let (mut parts, mut rest) = (Vec::new(), self.clone());
        for (key, allowed) in &other.0 {
            let outside = rest.allowed(key).and(&allowed.not()).parts();
            parts.extend(outside.into_iter().filter_map(|it| rest.with(key, it)));
            rest.0.insert(key.clone(), rest.allowed(key).and(allowed));
        }
        parts
    }

    /// The same seeds as `all`, in as few parts as joining pairs gives.
    pub(super) fn union(all: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut joined = Vec::<Self>::new();
        for mut next in all {
            while let Some((place, both)) =
                joined.iter().enumerate().find_map(|(place, it)| Some((place, it.or(&next)?)))
            {
                (next, _) = (both, joined.remove(place));
            }
            joined.push(next);
        }
        joined
    }

    fn or(&self, other: &Self) -> Option<Self> {
        let keys: BTreeSet<_> = self.0.keys().chain(other.0.keys()).collect();
        match *keys.into_iter().filter(|key| self.0.get(*key) != other.0.get(*key)).collect::<Vec<_>>() {
            [] => Some(self.clone()),
            [key] => {
                let [either] =
                    self.allowed(key).not().and(&other.allowed(key).not()).not().parts().try_into().ok()?;
                self.with(key, either)
            }
            _ => None,
        }
    }

    /// Without what each of `all` asks for anyway.
    pub(super) fn among<'a>(&self, all: &(impl Iterator<Item = &'a Self> + Clone)) -> Self {
        let mut own = self.clone();
        own.0.retain(|key, allowed| all.clone().any(|other| other.0.get(key) != Some(allowed)));
        own
    }

    /// The one cluster that it stands for, if it names one.
    pub(super) fn name(&self) -> Option<&str> {
        let allowed = self.0.get(CLUSTER_LABEL).filter(|it| !it.is_all_but && it.listed.len() == 1)?;
        allowed.listed.first()?.as_deref()
    }

    /// The seeds on which the values that `lookup` gives would pass as labels here. A value may be the symbol of a label.
    pub(super) fn through(&self, lookup: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, String> {
        let mut seeds = Some(Self::default());
        for (key, allowed) in &self.0 {
            let value = lookup(key);
            let label = match value.as_deref().filter(|it| symbol::is_in(it)).map(symbol::whole) {
                None if allowed.has(value.as_deref()) => continue,
                None => return Ok(None),
                Some(Some("name")) => CLUSTER_LABEL,
                Some(Some(variable))
                    if let Some(label) = variable.trim_end_matches(":-").strip_prefix("labels.")
                        && !label.contains(":-") =>
                {
                    label
                }
                Some(_) => return Err(format!("it selects by {key}, which is no label of a cluster")),
            };
            seeds = seeds.and_then(|it| it.with(label, it.allowed(label).and(allowed)));
        }
        Ok(seeds)
    }

    /// Without a requirement on `key`.
    pub(super) fn ignoring(mut self, key: &str) -> Self {
        self.0.remove(key);
        self
    }

    pub(super) fn selector(&self) -> Value {
        let (mut selector, mut expressions) = (json!({}), Vec::new());
        for (key, Allowed { listed, is_all_but }) in &self.0 {
            let values: Vec<_> = listed.iter().flatten().collect();
            if listed.contains(&None) {
                expressions.push(
                    json!({"key": key, "operator": if *is_all_but { "Exists" } else { "DoesNotExist" }}),
                );
            }
            match (is_all_but, &*values) {
                (_, []) => {}
                (false, [only]) => selector["matchLabels"][key] = json!(only),
                (true, _) => expressions.push(json!({"key": key, "operator": "NotIn", "values": values})),
                (false, _) => expressions.push(json!({"key": key, "operator": "In", "values": values})),
            }
        }
        if !expressions.is_empty() {
            selector["matchExpressions"] = expressions.into();
        }
        selector
    }
}

impl std::fmt::Display for Seeds {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        serde_json::from_value::<LabelSelector>(self.selector()).unwrap_or_default().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TERMS: [&str; 9] = ["", "a", "!a", "a=1", "a!=1", "a in (1,2)", "a notin (2),a", "b=1", "b!=2"];

    /// How many of `parts` select each possible seed.
    fn cover(parts: &[Seeds]) -> Vec<usize> {
        let values = [None, Some("1"), Some("2"), Some("3")];
        let seeds = values.iter().flat_map(|a| values.iter().map(move |b| [("a", *a), ("b", *b)]));
        let count = |seed: [(&str, Option<&str>); 2]| {
            let labels = seed
                .iter()
                .filter_map(|(key, value)| Some(((*key).to_owned(), (*value)?.to_owned())))
                .collect();
            let selectors =
                parts.iter().map(|it| serde_json::from_value::<LabelSelector>(it.selector()).unwrap());
            selectors.filter(|it| it.matches(Some(&labels)).unwrap()).count()
        };
        seeds.map(count).collect()
    }

    #[test]
    fn the_selectors_of_the_results_match_what_they_should_and_parts_do_not_overlap() {
        let pairs = TERMS.iter().flat_map(|a| TERMS.iter().map(move |b| format!("{a},{b}")));
        let all: BTreeSet<_> =
            pairs.filter_map(|it| Seeds::parse(&it.trim_matches(',').into()).unwrap()).collect();
        for (a, b) in all.iter().flat_map(|a| all.iter().map(move |b| (a, b))) {
            let both = cover(std::slice::from_ref(a)).into_iter().zip(cover(std::slice::from_ref(b)));
            assert_eq!(
                cover(a.and(b).as_slice()),
                both.clone().map(|(a, b)| a * b).collect::<Vec<_>>(),
                "{a} and {b}"
            );
            assert_eq!(
                cover(&a.without(b)),
                both.clone().map(|(a, b)| a * (1 - b)).collect::<Vec<_>>(),
                "{a} without {b}"
            );
            let joined = Seeds::union(a.without(b).into_iter().chain([b.clone()]));
            assert_eq!(cover(&joined), both.map(|(a, b)| a.max(b)).collect::<Vec<_>>(), "{a} or {b}");
        }
    }
}
