//! What the objects of all DemandRules ask for on one seed.

use std::collections::BTreeMap;

use sower_proto::{DemandRule, Need, Reason, UnknownDemand, Where, condition::Verdict, reconciling, stalled};

use super::catalog::{Catalog, not_granted};
use crate::{
    rules::{Ask, RuleInfo, on_seed},
    store::StoreExt,
};

/// One object that asks for one thing.
pub(super) struct Asked<'a> {
    pub(super) rule: &'a RuleInfo,
    pub(super) object: &'a str,
    /// Whether it stands for others too.
    pub(super) more: bool,
    pub(super) need: Need,
    /// The field manager of the add-on on this seed that has delivered the object.
    pub(super) delivered_by: Option<&'a str>,
}

impl Asked<'_> {
    pub(super) fn title(&self) -> String {
        self.rule.title(self.object)
    }
}

#[derive(Default)]
pub(super) struct RuleDemands<'a> {
    pub(super) asked: Vec<Asked<'a>>,
    /// The objects that count as Shoots.
    pub(super) shoots: Vec<(&'a RuleInfo, &'a str)>,
    /// Folded. What a broken `autoEnable` may have such an object require.
    pub(super) doubted: Vec<Need>,
    /// Why each of these rules may want more.
    pub(super) unknown: BTreeMap<Reason, Verdict>,
    /// By rule: the first object that may not have what it asks for.
    pub(super) refused: BTreeMap<Reason, Verdict>,
}

fn unread() -> Verdict {
    reconciling!(Pending, "its objects have not been read yet")
}

impl<'a> RuleDemands<'a> {
    pub(super) fn of(catalog: &Catalog<'a>) -> Self {
        let (&Catalog { seed, index, .. }, mut all) = (catalog, Self::default());
        for (name, entry) in &index.rules.all {
            let known = match entry {
                // As with a Seed's own `requires`, what the cluster itself asks for ends with it.
                Ok(rule) if rule.rule.spec.where_ == Where::Seeds && seed.is_leaving() => Ok(()),
                Ok(rule) => {
                    rule.selects(seed).and_then(|selects| match (rule.fault(), rule.rule.spec.where_) {
                        _ if !selects => Ok(()),
                        (Some(fault), _) => Err(fault.clone()),
                        (None, Where::Hub) => all.add_hub(catalog, rule),
                        (None, Where::Seeds) => all.add_seed(catalog, rule),
                    })
                }
                Err(unreadable) => Err(unreadable.verdict()),
            };
            all.unknown.extend(known.err().map(|why| (Reason::new(DemandRule::KIND, name), why)));
        }
        if index.rules.are_hidden {
            let named =
                index.installations.on(catalog.seed_name()).readable().flat_map(|it| &it.spec.reasons);
            let hidden = || reconciling!(Pending, "you may not list the DemandRules");
            all.unknown
                .extend(named.filter(|reason| reason.is_rule()).map(|reason| (reason.clone(), hidden())));
        }
        all
    }

    /// An error says why the rule may want more than was added. So does that of the next.
    fn add_seed(&mut self, catalog: &Catalog<'a>, rule: &'a RuleInfo) -> Result<(), Verdict> {
        let saved = catalog.seed.status.as_ref().and_then(|status| on_seed::find(rule, &status.demand));
        let saved = saved.ok_or_else(unread)?;
        for it in &saved.requires {
            self.asked.extend(it.objects.iter().map(|object| Asked {
                rule,
                object,
                more: it.more,
                need: it.need.clone(),
                delivered_by: it.delivered_by.as_deref(),
            }));
        }
        match &saved.unknown {
            Some(UnknownDemand { reason, message }) => Err(Verdict::stalled(reason, message)),
            None => Ok(()),
        }
    }

    fn add_hub(&mut self, catalog: &Catalog<'a>, rule: &'a RuleInfo) -> Result<(), Verdict> {
        let askers = catalog.index.rules.askers_of(rule).ok_or_else(unread)?;
        let mut fault = askers.unknown.clone();
        for (object, ask) in askers.on(catalog.seed_name()) {
            let namespace = object.split_once('/').map(|(namespace, _)| namespace.to_owned());
            if catalog.grants(namespace.as_ref()) {
                fault = fault.or(self.add_object(catalog, rule, object, ask).err());
            } else if ask.fault.is_none() {
                let id = Reason { namespace, ..Reason::new("", "") };
                let why = || not_granted(&id, catalog.seed_name()).about(&rule.title(object));
                self.refused.entry(rule.reason()).or_insert_with(why);
            }
        }
        fault.map_or(Ok(()), Err)
    }

    fn add_object(
        &mut self,
        catalog: &Catalog<'a>,
        rule: &'a RuleInfo,
        object: &'a str,
        ask: &'a Ask,
    ) -> Result<(), Verdict> {
        let (mut needs, mut fault) = (ask.needs.clone(), None);
        for (kind, lender) in &ask.borrowed {
            match types_of(lender, catalog) {
                Ok(lent) => needs.extend(lent.iter().map(|need| Need::new(kind, &need.type_))),
                Err(why) => fault = Some(why.about(&format!("{}: typeFrom {lender}", rule.title(object)))),
            }
        }
        if let Some(shoot) = &ask.shoot {
            self.shoots.push((rule, object));
            for (need, is_sure) in catalog.implied(Some(&shoot.labels), &shoot.disabled) {
                if is_sure { needs.push(need.clone()) } else { self.doubted.push(need.folded()) }
            }
        }
        let delivered_by = ask.delivered_by.as_deref().filter(|_| catalog.seed.spec.hub);
        self.asked.extend(needs.into_iter().map(|need| Asked {
            rule,
            object,
            more: false,
            need,
            delivered_by,
        }));
        let own = ask.fault.as_ref().map(|why| stalled!(ExpressionFailed, "{}: {why}", rule.title(object)));
        own.or(fault).map_or(Ok(()), Err)
    }
}

/// What the object `lender`, which is `RULE/KEY`, requires. Nothing if there is no such object.
fn types_of<'a>(lender: &str, catalog: &Catalog<'a>) -> Result<&'a [Need], Verdict> {
    let ((name, key), rules) = (lender.split_once('/').unwrap_or_default(), &catalog.index.rules);
    let rule = rules.all.read(name).filter(|rule| rule.reads(Where::Hub));
    let rule =
        rule.ok_or_else(|| stalled!(InvalidRule, "there is no sound DemandRule {name} for the Hub"))?;
    let askers = rules.askers_of(rule).ok_or_else(unread)?;
    match (&askers.unknown, askers.get(key)) {
        (Some(why), _) => Err(why.clone()),
        (_, Some(Ask { fault: Some(why), .. })) => Err(stalled!(ExpressionFailed, "{why}")),
        (_, found) => Ok(found.map(|ask| &*ask.needs).unwrap_or_default()),
    }
}
