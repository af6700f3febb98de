//! The actor for an Installation. It lives only while there is work, and makes no choices about what belongs.

mod release;

use std::{collections::HashMap, sync::Arc, time::Duration};

use kube::ResourceExt;
use parking_lot::Mutex;
use sower_deliver::{Cluster, Delivery, Failure, Memory, Outcome, Owner, Watches};
use sower_proto::{
    Installation, InstallationStatus, Seed,
    condition::{APPLIED, HEALTHY, Phase, Verdict},
};
use sower_runtime::{ActorType, Crash, Next, Pass};

use self::release::Attempt;
use crate::{
    Shared,
    hub::{Severity, metadata, unless_stale},
    seed::{
        removal,
        watches::{Following, SeedWatches},
    },
};

/// The installation actors of one seed.
pub(crate) struct Installations {
    shared: Arc<Shared>,
    seed: String,
    cluster: Arc<Cluster>,
    watches: Arc<SeedWatches>,
    /// Outlives the actors. A pass takes its entry out, so a panic leaves nothing half-changed.
    memories: Mutex<HashMap<String, Memory>>,
}

impl ActorType for Installations {
    const NAME: &str = "installation";
    type State = Attempt;

    async fn reconcile(&self, pass: &Pass, attempt: &mut Attempt) -> anyhow::Result<Next> {
        let name = pass.key();
        let _turn = self.shared.deliveries.acquire(&self.seed).await;
        let found = self.shared.hub.view(|index| {
            let serves = index.seeds.get(&self.seed).is_some_and(|seed| self.shared.serves(metadata(seed)));
            index.installations.on(&self.seed).get(name).filter(|_| serves)?.clone().ok()
        });
        let Some(found) = found.filter(|_| !pass.scope().is_stopping()) else {
            return Ok(Next::After(Duration::from_secs(1)));
        };
        let following = self.watches.of(name);
        let mut memory = self.memories.lock().remove(name).unwrap_or_default();
        let Some(installation) = found else {
            following.retain(&|_| false);
            return Ok(Next::Stop);
        };
        let next = self.work(&installation, &following, &mut memory, attempt).await;
        self.memories.lock().insert(name.to_owned(), memory);
        unless_stale(next)
    }

    async fn keeps_crashing(&self, crash: &Crash) -> anyhow::Result<()> {
        self.shared.hub.report_crash::<Installation>(crash).await
    }
}

impl Installations {
    pub(crate) fn new(
        shared: Arc<Shared>,
        seed: String,
        cluster: Arc<Cluster>,
        watches: Arc<SeedWatches>,
    ) -> Self {
        Self { shared, seed, cluster, watches, memories: Mutex::default() }
    }

    async fn work(
        &self,
        installation: &Installation,
        following: &Following<'_>,
        memory: &mut Memory,
        attempt: &mut Attempt,
    ) -> anyhow::Result<Next> {
        let deleting = installation.metadata.deletion_timestamp.is_some();
        self.shared.hub.hold::<Installation>(&installation.metadata).await?;
        let owner = Owner {
            seed: self.seed.clone(),
            name: installation.spec.name.clone(),
            namespace: installation.spec.namespace.clone(),
            uid: installation.uid().unwrap_or_default(),
            generation: installation.metadata.generation.unwrap_or_default(),
        };
        let mut delivery = match Delivery::open(&self.cluster, following, owner, memory).await {
            Ok(delivery) => delivery,
            Err(failure) => return self.report(installation, Some(failure), None).await,
        };
        let rival = self.rival(&delivery).await?;
        // One that was deleted while it has reasons is still wanted: the seed actor makes it anew.
        if deleting && installation.spec.reasons.is_empty() {
            return self.uninstall(installation, rival.is_none().then_some(delivery)).await;
        }
        if rival.is_some() {
            return self.report(installation, rival, None).await;
        }
        let refusal = self.take_on(installation, &mut delivery, attempt).await.err();
        // Whatever became of a new release, the one in the record is kept in repair.
        let outcome = delivery.converge().await;
        self.report(installation, refusal, outcome).await
    }

    /// Refuses a record that another Seed, which still exists, has written.
    async fn rival(&self, delivery: &Delivery<'_, Following<'_>>) -> anyhow::Result<Option<Failure>> {
        let Some(other) = delivery.other_seed() else { return Ok(None) };
        let fix = "delete one of the two Seeds with deletionPolicy Orphan";
        let message = format!("Seed {other} has the same cluster and namespace, and installed this; {fix}");
        let exists = self.shared.hub.get::<Seed>(other).await?.is_some();
        Ok(exists.then(|| Failure(Verdict::stalled("RegisteredTwice", message))))
    }

    /// Without a `delivery`, what is on the seed is not this Installation's to remove.
    async fn uninstall(
        &self,
        installation: &Installation,
        delivery: Option<Delivery<'_, Following<'_>>>,
    ) -> anyhow::Result<Next> {
        let hub = &self.shared.hub;
        let live = removal::confirm_unwanted(&self.shared, installation).await?;
        let mut kept = Vec::new();
        if let Some(mut delivery) = delivery
            && let Err(failure) = delivery.uninstall(&mut kept).await
        {
            return self.report(&live, Some(failure), None).await;
        }
        hub.release::<Installation>(&live.metadata).await?;
        // The Installation is gone, so the news goes on its Seed.
        if let Some(Some(seed)) = hub.view(|index| index.seeds.get(&self.seed).cloned()) {
            let kept = if kept.is_empty() { String::new() } else { format!("; kept {}", kept.join(", ")) };
            let news = format!("removed {} from {}{kept}", live.spec.name, live.spec.namespace);
            hub.announce::<Seed>(metadata(&seed), Severity::Normal, &Verdict::ready("Uninstalled", news))
                .await;
        }
        Ok(Next::Stop)
    }

    /// Writes the status. Anything that is not applied is an error, so that it is tried again.
    async fn report(
        &self,
        installation: &Installation,
        refusal: Option<Failure>,
        outcome: Option<Outcome>,
    ) -> anyhow::Result<Next> {
        let hub = &self.shared.hub;
        let mut fields: InstallationStatus = installation.status.clone().unwrap_or_default();
        let mut applied = Verdict::ready("NothingToApply", "it has no release on the seed");
        let mut healthy = Verdict::reconciling("NotApplied", "its objects were not checked");
        match outcome {
            Some(outcome) => {
                self.announce_changes(installation, &outcome).await;
                if outcome.applied.phase == Phase::Ready {
                    fields.applied_revision = Some(outcome.revision);
                }
                (applied, healthy) = (outcome.applied, outcome.healthy);
            }
            None if refusal.is_none() => healthy = applied.clone(),
            None => {}
        }
        let applied = refusal.map_or(applied, |Failure(verdict)| verdict);
        let overall = match (applied.phase, healthy.phase) {
            (Phase::Ready, Phase::Ready) => Verdict::ready("Installed", &applied.message),
            (Phase::Ready, _) => healthy.clone(),
            _ => applied.clone(),
        };
        hub.report(installation, &overall, &[(APPLIED, &applied), (HEALTHY, &healthy)], fields).await?;
        if applied.phase == Phase::Ready { Ok(Next::Stop) } else { Err(Failure(applied).into()) }
    }

    async fn announce_changes(&self, installation: &Installation, outcome: &Outcome) {
        let repaired: Vec<_> = outcome.repaired.iter().map(ToString::to_string).collect();
        for (reason, what, objects) in
            [("DriftRepaired", "restored", &repaired), ("Kept", "left in place", &outcome.kept)]
        {
            if !objects.is_empty() {
                let news = Verdict::ready(reason, format!("{what}: {}", objects.join(", ")));
                self.shared
                    .hub
                    .announce::<Installation>(&installation.metadata, Severity::Normal, &news)
                    .await;
            }
        }
    }
}
