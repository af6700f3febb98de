//! What the objects of all DemandRules ask for on one seed.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use sower_proto::{DemandRule, Need, Reason, UnknownDemand, Where, condition::Verdict, reconciling, stalled};

use super::catalog::{Catalog, not_granted};
use crate::{
    rules::{Ask, RuleInfo, on_seed},
    store::StoreExt,
};

/// One object of one rule.
#[derive(Clone)]
pub(super) struct Asker<'a> {
    pub(super) rule: &'a RuleInfo,
    name: Cow<'a, str>,
}

impl Asker<'_> {
    pub(super) fn title(&self) -> String {
        self.rule.title(&self.name)
    }
}

/// One object that asks for one thing.
pub(super) struct Asked<'a> {
    pub(super) by: Asker<'a>,
    /// Whether it stands for others too.
    pub(super) more: bool,
    pub(super) need: Need,
    /// The field managers of the add-ons on this seed that have delivered the object.
    pub(super) delivered_by: &'a [String],
}

#[derive(Default)]
pub(super) struct RuleDemands<'a> {
    pub(super) asked: Vec<Asked<'a>>,
    /// The objects that count as Shoots.
    pub(super) shoots: Vec<Asker<'a>>,
    /// Folded. What a broken `autoEnable` may have required.
    pub(super) doubted: Vec<Need>,
    /// Why each of these rules may want more.
    pub(super) unknown: BTreeMap<Reason, Verdict>,
    /// The rules for the hub whose first list has not ended, as after a start. They keep what they have, and change no
    /// status. The check before a delete reads their objects anyway.
    pub(super) unlisted: BTreeSet<Reason>,
    /// By rule: the first object that may not have what it asks for.
    pub(super) refused: BTreeMap<Reason, Verdict>,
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
        let saved = saved.ok_or_else(|| reconciling!(Pending, "its objects have not been read yet"))?;
        for it in &saved.requires {
            self.asked.extend(it.objects.iter().map(|name| Asked {
                by: Asker { rule, name: name.into() },
                more: it.more,
                need: it.need.clone(),
                delivered_by: &it.delivered_by,
            }));
        }
        match &saved.unknown {
            Some(UnknownDemand { reason, message }) => Err(Verdict::stalled(reason, message)),
            None => Ok(()),
        }
    }

    fn add_hub(&mut self, catalog: &Catalog<'a>, rule: &'a RuleInfo) -> Result<(), Verdict> {
        let Some(askers) = catalog.index.rules.askers_of(rule) else {
            self.unlisted.insert(rule.reason());
            return Ok(());
        };
        let mut fault = askers.unknown.clone();
        for (key, ask) in askers.on(catalog.seed_name()) {
            let (by, namespace) =
                (Asker { rule, name: ask.shown(key) }, key.split_once('/').map(|it| it.0.to_owned()));
            if catalog.grants(namespace.as_ref()) {
                fault = fault.or(self.add_object(catalog, &by, ask).err());
            } else if ask.fault.is_none() {
                self.refuse(
                    &by,
                    &not_granted(&Reason { namespace, ..Reason::new("", "") }, catalog.seed_name()),
                );
            }
        }
        fault.map_or(Ok(()), Err)
    }

    pub(super) fn refuse(&mut self, asker: &Asker<'_>, why: &Verdict) {
        self.refused.entry(asker.rule.reason()).or_insert_with(|| why.about(&asker.title()));
    }

    fn add_object(&mut self, catalog: &Catalog<'a>, by: &Asker<'a>, ask: &'a Ask) -> Result<(), Verdict> {
        let (mut needs, mut fault) = (ask.needs.clone(), None);
        for (kind, lender) in &ask.borrowed {
            match self.borrow(catalog, by, kind, lender) {
                Ok(borrowed) => needs.extend(borrowed),
                Err(why) => fault = Some(why.about(&format!("{}: typeFrom {lender}", by.title()))),
            }
        }
        if let Some(shoot) = &ask.shoot {
            self.shoots.push(by.clone());
            for (need, is_sure) in catalog.implied(Some(&shoot.labels), &shoot.disabled) {
                if is_sure { needs.push(need.clone()) } else { self.doubted.push(need.folded()) }
            }
        }
        let delivered_by: &[_] = if catalog.seed.spec.hub { &ask.delivered_by } else { &[] };
        self.asked.extend(needs.into_iter().map(|need| Asked {
            by: by.clone(),
            more: false,
            need,
            delivered_by,
        }));
        let own = ask.fault.as_ref().map(|why| stalled!(ExpressionFailed, "{}: {why}", by.title()));
        own.or(fault).map_or(Ok(()), Err)
    }

    /// `kind` of each type that the object `lender`, which is `RULE/KEY`, requires.
    fn borrow(
        &mut self,
        catalog: &Catalog<'a>,
        by: &Asker<'a>,
        kind: &str,
        lender: &str,
    ) -> Result<Vec<Need>, Verdict> {
        let ((name, key), rules) = (lender.split_once('/').unwrap_or_default(), &catalog.index.rules);
        let rule = rules.all.read(name).filter(|rule| rule.reads(Where::Hub));
        let rule =
            rule.ok_or_else(|| stalled!(InvalidRule, "there is no sound DemandRule {name} for the Hub"))?;
        let Some(askers) = rules.askers_of(rule) else {
            self.unlisted.insert(by.rule.reason());
            return Ok(Vec::new());
        };
        match (&askers.unknown, askers.get(key)) {
            (Some(why), _) => Err(why.clone()),
            (_, Some(Ask { fault: Some(why), .. })) => Err(stalled!(ExpressionFailed, "{why}")),
            (_, Some(ask)) => Ok(ask.needs.iter().map(|need| Need::new(kind, &need.type_)).collect()),
            // The list is whole, so this is known. It is as with a BackupEntry whose bucket is gone.
            (_, None) => {
                self.refuse(
                    by,
                    &stalled!(ResourceGone, "there is no {} to take its type from", rule.title(key)),
                );
                Ok(Vec::new())
            }
        }
    }

    /// Whether `rule` cannot say all that it wants.
    pub(super) fn is_unsure(&self, rule: &Reason) -> bool {
        self.unknown.contains_key(rule) || self.unlisted.contains(rule)
    }

    /// Whether every rule can.
    pub(super) fn are_sure(&self) -> bool {
        self.unknown.is_empty() && self.unlisted.is_empty()
    }
}
