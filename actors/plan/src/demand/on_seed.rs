//! All the demand on one seed, and the answers that follow from it.

use std::collections::{BTreeMap, BTreeSet};

use sower_proto::{
    ConditionReason, DemandRule, Extension, Installation, MetaExt, Need, Policy, Reason, Registration,
    digest, names, reconciling,
};

use super::{
    Consumer, RegistrationInfo,
    catalog::{self, Catalog, OfferState},
    circles, confirmation, objects,
    requirement::Requirement,
    rules::{Asked, Asker, RuleDemands},
};
use crate::{Answer, Entry, Wants, baseline::broken_selector, store::StoreExt, verdicts};

/// Why a Registration is wanted on a seed that it selects, in the first three cases, or why it is not.
pub(super) enum Demand<'a> {
    Required(&'a Need),
    Always,
    HasShoots,
    /// That is required, but another Registration is its primary.
    Outranked(&'a Need),
    Deleting,
    SeedLeaving,
    NoShoots,
    None,
}

impl Demand<'_> {
    fn is_wanted(&self) -> bool {
        matches!(self, Self::Required(_) | Self::Always | Self::HasShoots)
    }
}

#[derive(Default)]
pub(super) struct SeedDemand<'a> {
    /// Folded, as are the next.
    demanded: BTreeSet<Need>,
    doubted: BTreeSet<Need>,
    /// A Registration could not be read, and might have any consumer require anything.
    is_partial: bool,
    consumers: Vec<Reason>,
    /// Without the objects that are there only for each other.
    pub(super) rules: RuleDemands<'a>,
    /// By folded need: the places in `rules.asked`.
    by_need: BTreeMap<Need, Vec<usize>>,
    pub(super) answers: Vec<(Reason, Answer)>,
}

impl<'a> SeedDemand<'a> {
    pub(super) fn of(catalog: &Catalog<'a>) -> Self {
        let (&Catalog { seed, index, .. }, name) = (catalog, catalog.seed_name());
        let (mut seed_demand, own) = (Self::default(), Reason::new("Seed", name));
        for need in seed.spec.requires.iter().filter(|_| !seed.is_leaving()) {
            seed_demand.demanded.insert(need.folded());
            seed_demand
                .answers
                .extend(catalog.providers(need).err().map(|why| (own.clone(), Answer::Problem(why))));
        }
        let with_objects = index.installations.on(name).readable().filter_map(|it| it.spec.consumer.as_ref());
        for id in index.consumers.on(name).chain(with_objects).collect::<BTreeSet<_>>() {
            index.consumers.get(id).into_iter().for_each(|entry| seed_demand.consumer(catalog, id, entry));
        }
        seed_demand.add_rules(catalog);
        match seed.is_leaving().then(|| seed_demand.occupants()).as_deref() {
            Some([]) if seed_demand.rules.are_sure() => return seed_demand,
            Some([first, others @ ..]) => {
                let others =
                    if others.is_empty() { String::new() } else { format!(", with {} more", others.len()) };
                let message = format!("{first} is still on it{others}; delete or move what is");
                seed_demand.answers.push((own, Answer::Problem(reconciling!(InUse, "{message}"))));
            }
            _ => {}
        }
        for (name, entry) in &index.registrations {
            let answer = entry.as_ref().map_or(Some(Answer::MayWant), |registration| {
                seed_demand.registration(catalog, registration)
            });
            seed_demand
                .answers
                .extend(answer.map(|answer| (Reason::new(Reason::REGISTRATION, name), answer)));
        }
        seed_demand
    }

    /// What a Seed that is leaving waits for.
    fn occupants(&self) -> Vec<String> {
        let asking = self.rules.asked.iter().map(|it| &it.by).chain(&self.rules.shoots);
        let asking: BTreeSet<_> = asking.map(Asker::title).collect();
        self.consumers.iter().map(ToString::to_string).chain(asking).collect()
    }

    fn add_rules(&mut self, catalog: &Catalog<'a>) {
        self.rules = RuleDemands::of(catalog);
        self.doubted.extend(self.rules.doubted.drain(..));
        self.is_partial |=
            !self.rules.shoots.is_empty() && catalog.index.registrations.values().any(Result::is_err);
        let mut counted = std::mem::take(&mut self.rules.asked);
        let mut circular = circles::extract(&mut counted, catalog);
        loop {
            for asked in counted {
                self.add_asked(asked);
            }
            let is_wanted = |name: &&str| {
                let info = catalog.index.registrations.read(name);
                info.is_some_and(|info| {
                    info.selects(catalog.seed) == Ok(true) && self.demand(catalog, info).is_wanted()
                })
            };
            counted =
                circular.extract_if(.., |(_, owners)| owners.iter().any(is_wanted)).map(|it| it.0).collect();
            if counted.is_empty() {
                break;
            }
        }
        for (need, places) in &self.by_need {
            let Err(why) = catalog.providers(need) else { continue };
            for place in places {
                self.rules.refuse(&self.rules.asked[*place].by.clone(), &why);
            }
        }
        self.answers.extend(self.rules.unlisted.iter().map(|rule| (rule.clone(), Answer::Keep)));
        let unknown =
            self.rules.unknown.iter().map(|(rule, why)| (rule.clone(), Answer::Unknown(why.clone())));
        let refused =
            self.rules.refused.iter().map(|(rule, why)| (rule.clone(), Answer::Problem(why.clone())));
        self.answers.extend(unknown.chain(refused));
    }

    fn add_asked(&mut self, asked: Asked<'a>) {
        self.demanded.insert(asked.need.folded());
        self.by_need.entry(asked.need.folded()).or_default().push(self.rules.asked.len());
        self.rules.asked.push(asked);
    }

    /// The objects of rules that ask for something which `info` provides.
    pub(super) fn asking(&self, info: &RegistrationInfo) -> impl Iterator<Item = &Asked<'a>> {
        let needs = info.registration.spec.resources.iter().map(|it| it.provided.need.folded());
        needs.filter_map(|need| self.by_need.get(&need)).flatten().map(|place| &self.rules.asked[*place])
    }

    /// The objects of rules for which the policy of `info` wants it.
    pub(super) fn shoots_for(&self, info: &RegistrationInfo) -> &[Asker<'a>] {
        if info.registration.spec.policy == Policy::AlwaysExceptNoShoots { &self.rules.shoots } else { &[] }
    }

    /// Whether a rule that has asked for `info` here cannot say whether it still does.
    fn was_asked_by_unknown(&self, catalog: &Catalog<'_>, info: &RegistrationInfo) -> bool {
        let present = catalog.index.installations.on(catalog.seed_name()).readable();
        let mut reasons = present.filter(|it| it.spec.is_for(info.name())).flat_map(|it| &it.spec.reasons);
        !self.rules.are_sure() && reasons.any(|reason| self.rules.is_unsure(reason))
    }

    fn consumer(&mut self, catalog: &Catalog<'_>, id: &Reason, entry: &Entry<Consumer>) {
        let (index, seed) = (catalog.index, catalog.seed_name());
        let objects = index.installations.of(id).filter(|installation| installation.spec.seed_name == seed);
        let objects: Vec<_> = objects.filter(|it| it.spec.is_wanted()).collect();
        let counts = !objects.is_empty() || Consumer::seeds(entry).contains(seed);
        let mut answer = |answer| self.answers.push((id.clone(), answer));
        let is_granted = catalog.grants(id.namespace.as_ref());
        if !is_granted && entry.as_ref().is_ok_and(|consumer| consumer.seed.as_deref() == Some(seed)) {
            answer(Answer::Problem(catalog::not_granted(id, seed)));
        }
        if !counts || (!is_granted && objects.is_empty()) {
            return;
        }
        self.consumers.push(id.clone());
        let consumer = match entry {
            Ok(consumer) => consumer,
            Err(unreadable) => {
                self.doubted.extend(catalog.possible_needs(id, &unreadable.needs));
                // A deletion says enough, whatever the spec does.
                if !unreadable.metadata.is_deleting() {
                    answer(Answer::Keep);
                }
                return;
            }
        };
        // One that cannot be read may have had an `autoEnable`.
        let is_partial = index.registrations.values().any(Result::is_err);
        let requirements = catalog.requirements(id, consumer);
        self.is_partial |= is_partial;
        if requirements.as_ref().is_err_and(|why| why.reason == ConditionReason::Undecodable) {
            self.doubted.extend(catalog.possible_needs(id, &[]));
        }
        for Requirement { need, doubtful, .. } in requirements.iter().flatten() {
            // One that has lost its grant keeps what it has, and gets no more.
            (if *doubtful || !is_granted { &mut self.doubted } else { &mut self.demanded })
                .insert(need.folded());
        }
        match requirements {
            // Deleting a bucket's object deletes the backups of its entries.
            _ if consumer.is_deleting() && objects::entry_with_object(id, index).is_some() => {
                answer(Answer::Keep);
            }
            _ if consumer.is_deleting() => {}
            _ if !catalog.hosts(id, consumer) => {
                let confirmed = |installation: &Installation| {
                    names::annotation(&installation.metadata, names::LEFT_ANNOTATION)
                        == Some(&confirmation(installation, consumer))
                };
                let keeps = objects
                    .iter()
                    .filter(|installation| !confirmed(installation))
                    .map(|it| it.spec.object_name())
                    .collect();
                answer(Answer::Known(Wants { keeps, ..Wants::default() }));
            }
            Err(why) => answer(Answer::Unknown(why)),
            Ok(requirements) => {
                let (mut wants, problems) = objects::wanted(catalog, id, &requirements, &objects);
                problems.into_iter().map(Answer::Problem).for_each(&mut answer);
                // Without its finalizer, it could vanish before its objects do.
                let has_finalizer = consumer.metadata.has_finalizer();
                wants.objects.retain(|_| has_finalizer);
                answer(Answer::Known(wants));
                if is_partial || !has_finalizer {
                    answer(Answer::Keep);
                }
            }
        }
    }

    /// Both the answer of `info` and its rationale follow from this.
    pub(super) fn demand<'i>(&self, catalog: &Catalog<'_>, info: &'i RegistrationInfo) -> Demand<'i> {
        let spec = &info.registration.spec;
        let mut demanded = spec
            .resources
            .iter()
            .map(|it| &it.provided.need)
            .filter(|need| self.demanded.contains(&need.folded()));
        let is_outranked = |need: &Need| {
            catalog
                .offers(need)
                .iter()
                .any(|offer| offer.by.name() == info.name() && offer.state == OfferState::Outranked)
        };
        let has_shoots = !self.rules.shoots.is_empty()
            || self.consumers.iter().any(|reason| reason.kind == Consumer::SHOOT);
        match spec.policy {
            _ if let Some(need) = demanded.clone().find(|need| !is_outranked(need)) => Demand::Required(need),
            _ if info.is_deleting() => Demand::Deleting,
            Policy::Always if !catalog.seed.is_leaving() => Demand::Always,
            Policy::AlwaysExceptNoShoots if has_shoots => Demand::HasShoots,
            _ if let Some(need) = demanded.next() => Demand::Outranked(need),
            Policy::Always => Demand::SeedLeaving,
            Policy::AlwaysExceptNoShoots => Demand::NoShoots,
            Policy::OnDemand => Demand::None,
        }
    }

    fn registration(&self, catalog: &Catalog<'_>, info: &RegistrationInfo) -> Option<Answer> {
        let (seed, Registration { metadata, spec, .. }) = (catalog.seed, &info.registration);
        let demand = self.demand(catalog, info);
        let is_doubted =
            spec.resources.iter().any(|resource| self.doubted.contains(&resource.provided.need.folded()));
        // Which of two primaries is the older can change, as when a hub is rebuilt. That removes nothing.
        let keeps = self.was_asked_by_unknown(catalog, info) || matches!(demand, Demand::Outranked(_));
        Some(match info.selects(seed) {
            Ok(false) => return None,
            _ if !demand.is_wanted() && (self.is_partial || is_doubted) => Answer::MayWant,
            _ if !demand.is_wanted() => return keeps.then_some(Answer::Keep),
            Err(why) => Answer::Unknown(broken_selector(&why)),
            Ok(true) if info.is_deleting() => Answer::Keep,
            Ok(true) if !metadata.has_finalizer() => Answer::Unknown(verdicts::waiting_for_finalizer()),
            Ok(true) => {
                let extension = Extension {
                    registration: info.name().to_owned(),
                    resources: spec.resources.iter().map(|it| it.provided.clone()).collect(),
                    hash: digest(&(&seed.spec, &info.spec_digest)),
                };
                let askers = self.asking(info).map(|it| &it.by).chain(self.shoots_for(info));
                let rules: BTreeSet<_> = askers.map(|it| it.rule.name()).collect();
                Answer::Known(Wants {
                    extension: Some(extension),
                    rules: rules.into_iter().map(|name| Reason::new(DemandRule::KIND, name)).collect(),
                    ..Wants::new(spec.install.iter().cloned().collect())
                })
            }
        })
    }
}
