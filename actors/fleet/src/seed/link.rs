//! What a seed has while it answers: its client, its watches and its installation actors.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use kube::{Client, ResourceExt};
use sower_deliver::{Cluster, Failure};
use sower_plan::{Plan, Store};
use sower_proto::{Installation, Seed};
use sower_runtime::{Cause, Family, Scope, Supervised};

use super::watches::SeedWatches;
use crate::{Shared, installation::Installations};

/// Dropping it ends every watch and every delivery to the seed.
pub(super) struct Link {
    pub(super) cluster: Arc<Cluster>,
    pub(super) watches: Arc<SeedWatches>,
    pub(super) version: String,
    installations: Family,
    _parent: Supervised,
    /// The UID and generation for which each installation actor was last woken.
    dispatched: HashMap<String, (Option<String>, Option<i64>)>,
    /// The labels that the sower namespace was last given, and whether earlier ones were left on it.
    home: Option<(BTreeMap<String, String>, bool)>,
}

impl Link {
    pub(super) async fn open(
        shared: &Arc<Shared>,
        scope: &Scope,
        seed: &Seed,
        client: Client,
        version: String,
    ) -> anyhow::Result<Self> {
        let (name, installations) = (seed.name_any(), Family::default());
        let cluster = Arc::new(Cluster::new(client, &seed.spec.namespace));
        let watches = SeedWatches::start(scope, &cluster, &name, &shared.seeds, &installations).await?;
        let watches = Arc::new(watches);
        let actor_type = Installations::new(shared.clone(), name, cluster.clone(), watches.clone());
        let parent = scope.spawn(&installations, actor_type).await?;
        Ok(Self {
            cluster,
            watches,
            version,
            installations,
            _parent: parent,
            dispatched: HashMap::new(),
            home: None,
        })
    }

    /// Keeps the seed's sower namespace, and its labels, as planned.
    pub(super) async fn keep_home(&mut self, plan: &Plan) -> Result<(), Failure> {
        let (labels, keep_others) = (&plan.namespace_labels, plan.keep_other_labels);
        let holds = self.home.as_ref().is_some_and(|home| home.0 == *labels && (keep_others || !home.1));
        if self.watches.take_home_change() || !holds {
            self.home = None;
            self.watches.follow_home(self.cluster.home()).await;
            self.cluster.keep_home(labels, keep_others).await?;
            self.home = Some((labels.clone(), keep_others));
        }
        Ok(())
    }

    /// Wakes the actor of each Installation that is new, changed or gone.
    pub(super) fn dispatch(&mut self, plan: &Plan, present: &Store<Installation>) {
        let cause = Cause::new("the seed was planned");
        for (name, _) in self.dispatched.extract_if(|name, _| !present.contains_key(name)) {
            self.installations.wake(&name, &cause);
        }
        for (name, installation) in
            present.iter().filter_map(|(name, entry)| Some((name, entry.as_ref().ok()?)))
        {
            // One whose update is still to be written would deliver a release that is out of date.
            if plan
                .installations
                .get(name)
                .is_some_and(|planned| planned.release != installation.spec.release)
            {
                continue;
            }
            let now = (installation.uid(), installation.metadata.generation);
            if self.dispatched.insert(name.clone(), now.clone()) != Some(now) {
                self.installations.wake(name, &cause);
            }
        }
    }
}
