//! The hub's objects for an [`Intent`].

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sower_proto::{
    Assignment, DemandRule, ObjectMeta, Placement, Reason, Registration, Reported, Seed, Shoot, StrategyType,
    Where,
    condition::{self, REACHABLE, Verdict},
    names,
};

use super::{
    intent::{APP, BASE, Intent, Life, Object, PACKAGES, PackageFault, SECOND_WAVE, SEEDS},
    rules::Rule,
};
use crate::{
    Consumer, Entry, Index, PackageInfo, RegistrationInfo, RevisionInfo, StoreExt, Unreadable, placing,
    rules::{Askers, RuleInfo, on_seed},
};

pub(super) const HOME: &str = "home";
const RULE: &str = "things";

/// The rule for the hub's objects, and for the seeds'. Compiling one takes longer than a history.
static RULES: LazyLock<[Arc<RuleInfo>; 2]> = LazyLock::new(|| {
    [json!({"seedNames": "[spec.seed]"}), json!({"where": "Seeds"})].map(|mut spec| {
        spec["watch"] = json!({"apiVersion": "v1", "kind": "Thing"});
        spec["requires"] = "[{'kind': 'DNSRecord', 'type': spec.provider}]".into();
        RuleInfo::from(object::<DemandRule>(&metadata(RULE, None), &spec)).into()
    })
});

pub(super) fn seed_name(seed: usize) -> String {
    format!("s{seed}")
}

pub(super) fn revision(package: usize, version: u32) -> String {
    format!("{}-{version}", PACKAGES[package])
}

fn metadata(name: &str, namespace: Option<&str>) -> ObjectMeta {
    let (name, namespace) = (Some(name.to_owned()), namespace.map(str::to_owned));
    ObjectMeta {
        name,
        namespace,
        finalizers: Some(vec![names::FINALIZER.to_owned()]),
        ..ObjectMeta::default()
    }
}

fn object<K: Reported + DeserializeOwned>(metadata: &ObjectMeta, spec: &Value) -> K {
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

/// Writes them into an index, and tells the lie that breaks the rule `sabotage`.
pub(super) struct Writer<'a> {
    pub(super) intent: &'a Intent,
    pub(super) index: &'a mut Index,
    pub(super) now: Timestamp,
    pub(super) sabotage: Option<Rule>,
}

impl Writer<'_> {
    pub(super) fn write(mut self) {
        (0..PACKAGES.len()).for_each(|package| self.package(package));
        self.baselines();
        self.demand();
        self.rule();
        (0..SEEDS).for_each(|seed| self.seed(seed));
        self.modules();
        self.placement();
    }

    fn entry<S, T>(
        &self,
        of: &Object<S>,
        like: Unreadable,
        make: impl FnOnce(&S, &ObjectMeta) -> T,
    ) -> Option<Entry<T>> {
        let spec = of.spec.as_ref()?;
        match of.is_unreadable {
            true if self.sabotage == Some(Rule::UnknownIsNotUnwanted) => None,
            true => Some(Err(like.into())),
            false => Some(Ok(make(spec, &like.metadata).into())),
        }
    }

    fn seed(&mut self, number: usize) {
        let (own, name) = (self.intent.seeds[number], seed_name(number));
        let before = self.index.seeds.set(&name, None).and_then(Result::ok);
        let mut seed: Seed = object(&metadata(&name, None), &json!({"agent": {}}));
        let labels = [("gold", own.is_gold), ("first", number < SECOND_WAVE)];
        seed.metadata.labels = Some(labels.map(|(key, value)| (key.to_owned(), value.to_string())).into());
        seed.metadata.deletion_timestamp =
            (own.life == Life::Deleted).then_some(sower_proto::Time(Timestamp::UNIX_EPOCH));
        let verdict =
            if own.answers { Verdict::ready("Connected", "") } else { Verdict::stalled("Unreachable", "") };
        let (status, previous) = (
            seed.status.insert(sower_proto::SeedStatus::default()),
            before.as_ref().map(|it| it.conditions()),
        );
        status.conditions = condition::conditions(
            &verdict,
            &[(REACHABLE, &verdict)],
            previous.unwrap_or_default(),
            None,
            self.now,
        );
        let cluster = if self.sabotage == Some(Rule::RenameKeeps) { number as u64 } else { own.cluster };
        status.cluster_id = own.is_reached.then(|| cluster.to_string());
        let registered = on_seed::registered(self.index);
        let read = self.askers(Where::Seeds, |seed| seed == number);
        status.demand.extend(read.map(|(rule, askers)| on_seed::sum_up(&rule, &askers, &registered, None)));
        if own.life != Life::Gone {
            self.index.seeds.put(&name, seed);
        }
    }

    /// The status is the hub's to put back.
    fn package(&mut self, number: usize) {
        let (own, name, lie) =
            (self.intent.packages[number], PACKAGES[number], |rule| self.sabotage == Some(rule));
        let first = json!({"matchLabels": {"first": (!lie(Rule::WavesInOrder)).to_string()}});
        let wave = json!({"seedSelector": first, "maxConcurrent": if lie(Rule::Slots) { SEEDS } else { 1 }});
        let removal = json!({
            "policy": if lie(Rule::RemovalPolicy) { "Delete" } else { own.policy },
            "holdAbove": if lie(Rule::Brake) { 100 } else { own.hold_above },
        });
        let rollout = own.has_waves.then(|| json!({"waves": [wave], "progressDeadline": "1m"}));
        let depends_on =
            Vec::from_iter((number == APP && !lie(Rule::DependentsFirst)).then(|| PACKAGES[BASE].to_owned()));
        let (revision, metadata) = (revision(number, own.version), metadata(name, None));
        let info = RevisionInfo { package: name.to_owned(), depends_on, ..RevisionInfo::default() };
        self.index.revisions.insert(revision.clone(), Ok(info.into()));
        let spreads = lie(Rule::FaultsStayApart) && self.intent.packages.iter().any(|it| it.fault.is_some());
        let entry = match own.fault {
            Some(PackageFault::Unreadable) => Err(Unreadable { metadata, ..Unreadable::default() }.into()),
            fault => Ok(Arc::new(PackageInfo {
                metadata,
                revision: if fault.is_some() || spreads {
                    Err(Verdict::stalled("FetchFailed", ""))
                } else {
                    Ok(revision)
                },
                policies: serde_json::from_value(json!({"rollout": rollout, "removal": removal})).unwrap(),
                ..PackageInfo::default()
            })),
        };
        self.index.packages.insert(name.to_owned(), entry);
    }

    fn baselines(&mut self) {
        self.index.configurations.clear();
        for (name, own) in ["c0", "c1"].into_iter().zip(&self.intent.configurations) {
            let packages = own.spec.iter().flat_map(|it| &PACKAGES[..it.packages]).map(ToString::to_string);
            let like = Unreadable { packages: packages.collect(), ..like(name, None) };
            let entry = self.entry(own, like, |spec, metadata| {
                let selector = match (spec.has_broken_selector, spec.only_gold) {
                    (true, _) => json!({"matchExpressions": [{"key": "gold", "operator": "In"}]}),
                    (_, true) => json!({"matchLabels": {"gold": "true"}}),
                    _ => json!({}),
                };
                let components: Value =
                    PACKAGES[..spec.packages].iter().map(|it| json!({"package": it})).collect();
                object(metadata, &json!({"seedSelector": selector, "components": components}))
            });
            self.index.configurations.extend(entry.map(|entry| (name.to_owned(), entry)));
        }
    }

    fn demand(&mut self) {
        let need = json!({"kind": "DNSRecord", "type": "any"});
        let entry = self.entry(&self.intent.registration, like("dns", None), |(), metadata| {
            let spec = json!({"resources": [need], "install": {"package": "dns"}});
            RegistrationInfo::from(object::<Registration>(metadata, &spec))
        });
        self.index.registrations = entry.map(|entry| ("dns".to_owned(), entry)).into_iter().collect();
        for (name, own) in ["shop", "blog"].into_iter().zip(&self.intent.shoots) {
            let needs = vec![serde_json::from_value(need.clone()).unwrap()];
            let like = Unreadable {
                seeds: Vec::from_iter(own.spec.map(seed_name)),
                needs,
                ..like(name, Some(HOME))
            };
            let id = Reason::of::<Shoot>(&like.metadata);
            let entry = self.entry(own, like, |seed, metadata| {
                Consumer::from(object::<Shoot>(
                    metadata,
                    &json!({"seedName": seed_name(*seed), "requires": [need]}),
                ))
            });
            self.index.consumers.set(&id, entry);
        }
    }

    fn rule(&mut self) {
        let entry = self.entry(&self.intent.rule, like(RULE, None), |rule, _| {
            RULES[usize::from(rule.reads_seeds)].clone()
        });
        let entry = entry.map(|entry| entry.map(|shared| Arc::clone(&*shared)));
        self.index.rules.all = entry.map(|entry| (RULE.to_owned(), entry)).into_iter().collect();
        let read = self.askers(Where::Hub, |_| true);
        self.index.rules.askers = read.map(|(_, askers)| (RULE.to_owned(), askers)).into_iter().collect();
    }

    /// The rule with its objects for some seeds, if it has read them in `place`.
    fn askers(&self, place: Where, is_for: impl Fn(usize) -> bool) -> Option<(Arc<RuleInfo>, Askers)> {
        let is_listed = self.intent.rule.spec?.is_listed;
        let rule = self.index.rules.all.read(RULE).filter(|it| is_listed && it.reads(place))?;
        let mut askers = Askers::new(rule);
        for (number, asker) in self.intent.askers.iter().flatten().enumerate() {
            let spec =
                json!({"seed": seed_name(asker.seed), "provider": (!asker.is_broken).then_some("any")});
            let ask = is_for(asker.seed).then(|| rule.ask(json!({"metadata": {}, "spec": spec})));
            askers.set(&number.to_string(), ask.flatten());
        }
        Some((rule.clone(), askers))
    }

    fn modules(&mut self) {
        let template = Unreadable { module: Some("mesh".to_owned()), ..like("mesh", None) };
        let entry = self.entry(&self.intent.template, template, |(), metadata| {
            let install = json!({"package": "mesh"});
            object(
                metadata,
                &json!({"module": "mesh", "version": "1.0.0", "channels": ["regular"], "install": install}),
            )
        });
        self.index.templates = entry.map(|entry| ("mesh".to_owned(), entry)).into_iter().collect();
        for (name, own) in (0..SEEDS).map(seed_name).zip(&self.intent.sets) {
            let like = Unreadable { seeds: vec![name.clone()], ..like(&name, None) };
            let entry = self.entry(own, like, |asks, metadata| {
                object(metadata, &json!({"seedName": name, "modules": Vec::from_iter(asks.then(|| json!({"name": "mesh"})))}))
            });
            self.index.sets.set(&name, entry);
        }
    }

    /// With what the actors of its Strategy and its Placements would write.
    fn placement(&mut self) {
        let spec = json!({"placement": "some", "strategies": ["Direct"], "install": {"package": "placed"}});
        let assignment: Assignment = object(&metadata("placed", Some(HOME)), &spec);
        let entry =
            self.entry(&self.intent.assignment, like("placed", Some(HOME)), |_, _| assignment.clone());
        self.index.assignments =
            entry.map(|entry| (placing::key(HOME, "placed"), entry)).into_iter().collect();
        let chosen = self.intent.assignment.spec.flatten();
        let chosen =
            chosen.map(|chosen| (0..SEEDS).filter(|seed| chosen[*seed]).map(seed_name).collect::<Vec<_>>());
        let own: Placement = object(&metadata("some", Some(HOME)), &json!({}));
        for mut placement in [own, placing::derived(&assignment, StrategyType::Direct)] {
            let verdict = if chosen.is_some() { Verdict::ready("Decided", "") } else { Verdict::unseen() };
            let status = placement.status.get_or_insert_default();
            status.conditions = condition::conditions(&verdict, &[], &[], None, self.now);
            status.decisions.clone_from(&chosen);
            let key = placing::key(HOME, placement.metadata.name.as_deref().unwrap());
            self.index.placements.insert(key, Ok(placement.into()));
        }
    }
}

fn like(name: &str, namespace: Option<&str>) -> Unreadable {
    Unreadable { metadata: metadata(name, namespace), ..Unreadable::default() }
}
