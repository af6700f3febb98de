//! The seed's reporter as a source of wants.

use std::collections::BTreeSet;

use sower_proto::{
    InstallationSpec, MetaExt, Reason, Release, Seed, Watcher,
    condition::Verdict,
    names,
    push::{REPORTER, Reporter, Subject},
    stalled,
};

use crate::{Answer, Index, Source, Wants, resolve, store::StoreExt};

/// A seed gets a reporter if it has `observe: Push`, or if there is any Watcher.
pub struct Reporting;

impl Source for Reporting {
    fn kinds(&self) -> &[&str] {
        &["Seed", "Watcher"]
    }

    fn packages(&self, _: &Seed, _: &Index) -> Vec<String> {
        Vec::new()
    }

    fn answers(&self, seed: &Seed, index: &Index) -> Vec<(Reason, Answer)> {
        let name = seed.metadata.name();
        let own = seed.pushes().then(|| Reason::new("Seed", name));
        let reasons = own.into_iter().chain(index.watchers.keys().map(|name| Reason::new("Watcher", name)));
        let answer = |reason: &Reason| match &index.listener {
            None if reason.kind == "Seed" => Answer::Unknown(stalled!(
                NoListener,
                "observe is Push, but sower runs without --listen, so drift is repaired only at each --resync"
            )),
            None => Answer::Keep,
            Some(settings) => {
                let reporter = Some(Reporter { watches: watches(seed, index), ..settings.clone() });
                let spec = InstallationSpec {
                    release: Some(Release { reporter, ..Release::default() }),
                    ..resolve::bare(REPORTER, seed)
                };
                Answer::Known(Wants { resolved: vec![spec], ..Wants::default() })
            }
        };
        reasons.map(|reason| (reason.clone(), answer(&reason))).collect()
    }
}

impl Reporting {
    /// What is wrong with the labels of `watcher`, if anything.
    pub fn fault(watcher: &Watcher) -> Option<Verdict> {
        let why = watcher
            .spec
            .labels_to_watch
            .iter()
            .find_map(|(key, value)| names::check_label(key, value).err())?;
        Some(stalled!(InvalidSelector, "labelsToWatch: {why}"))
    }
}

fn watches(seed: &Seed, index: &Index) -> Vec<Subject> {
    let sound = index.watchers.readable().filter(|watcher| Reporting::fault(watcher).is_none());
    let named = sound.map(|watcher| Subject {
        resource: watcher.spec.resource_to_watch.clone(),
        labels: watcher.spec.labels_to_watch.clone(),
        field: Some(watcher.spec.field),
        manager: Some(watcher.spec.manager.clone()),
        ..Subject::default()
    });
    let mut all: BTreeSet<_> = named.collect();
    if seed.pushes() {
        let (name, sower_ns) = (seed.metadata.name(), &seed.spec.namespace);
        let statuses = index.installations.on(name).readable().flat_map(|it| &it.status);
        let mut own =
            vec![Subject::new("", "v1", "namespaces"), Subject::new("sower.dev", "v1alpha1", "seeds")];
        if index.sets.serving(name).is_some_and(|set| set.spec.self_service) {
            own.extend(
                ["modulesets", "moduletemplates"].map(|plural| Subject::new("sower.dev", "v1alpha1", plural)),
            );
        }
        let labels = [(names::delivered_label(sower_ns), "true".to_owned())];
        let delivered = statuses.flat_map(|status| status.delivered.clone()).chain(own);
        all.extend(delivered.map(|subject| Subject { labels: labels.clone().into(), ..subject }));
    }
    all.into_iter().collect()
}
