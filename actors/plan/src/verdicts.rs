//! What objects say that needs no plan.

use sower_proto::{
    Counts, Installation, InstallationSpec, MetaExt, ObjectMeta, Reported, Seed, condition,
    condition::{Phase, Verdict},
    names,
    names::PAUSED_ANNOTATION,
    reconciling, stalled,
};

/// What an Installation's status says of its present spec.
pub fn installation(installation: &Installation) -> Verdict {
    installation.verdict().unwrap_or_else(pending)
}

/// What a Seed or an Installation says while it is paused.
pub fn paused(metadata: &ObjectMeta) -> Option<Verdict> {
    let what = if metadata.is_deleting() { "its deletion waits" } else { "nothing is done" };
    let message = format!("it is paused, and {what} until the annotation {PAUSED_ANNOTATION} is removed");
    names::is_set(metadata, PAUSED_ANNOTATION).then(|| reconciling!(Paused, "{message}"))
}

/// What a Seed says whose spec does not say which cluster it is. One that has reached the hub without saying so goes on.
pub fn no_cluster(seed: &Seed) -> Option<Verdict> {
    match seed.spec.ways() {
        2.. => Some(stalled!(
            NoCluster,
            "it has more than one of spec.kubeconfig, spec.agent and spec.hub; keep one"
        )),
        0 if seed.cluster_id().is_none() => Some(unnamed_cluster()),
        _ => None,
    }
}

/// What one says that has none of `kubeconfig`, `agent` and `hub`.
pub fn unnamed_cluster() -> Verdict {
    let fix =
        "check the Seed's name, or set spec.kubeconfig or spec.agent, or for the hub itself `hub: true`";
    stalled!(NoCluster, "it names no cluster, and gets nothing; {fix}")
}

/// What an Installation says whose record the hub does not know.
pub fn hub_behind(spec: &InstallationSpec) -> Verdict {
    let seed = &spec.seed_name;
    let next =
        if spec.is_unwanted() { " --uninstall` to uninstall it" } else { "` to give it the hub's release" };
    let message = format!(
        "the seed has it from a hub that knew more than this one, as after a restore, and is left as it is; apply what \
         the hub lacks, or run `sower confirm --seed {seed}{next}"
    );
    stalled!(HubBehind, "{message}")
}

pub(crate) fn pending() -> Verdict {
    reconciling!(Pending, "waiting to be delivered")
}

pub(crate) fn removing() -> Verdict {
    reconciling!(Removing, "nothing wants it; it is removed after the grace period")
}

/// Why an extension that nothing wants must stay, if it was in use when the seed was last looked at.
pub fn in_use(installation: &Installation) -> Option<Verdict> {
    let required = condition::find(installation.conditions(), condition::REQUIRED)
        .filter(|condition| condition.status == "True")?;
    Some(reconciling!(Required, "nothing wants it, but it stays: {}", required.message))
}

/// Why nothing is delivered to `seed` for now.
pub fn out_of_reach(seed: &Seed) -> Option<Verdict> {
    let unreached = || reconciling!(Pending, "waiting for its worker to reach it");
    paused(&seed.metadata).or_else(|| match condition::find(seed.conditions(), condition::REACHABLE) {
        None => Some(unreached()),
        Some(reachable) if reachable.status == "Unknown" => Some(unreached()),
        Some(reachable) if reachable.status != "True" => {
            Some(Verdict::stalled(&reachable.reason, &reachable.message))
        }
        Some(_) => None,
    })
}

/// Whether what `present` says of its health is about `planned`.
pub(crate) fn is_as_planned(present: &Installation, planned: &InstallationSpec) -> bool {
    (&present.spec.release, &present.spec.extensions) == (&planned.release, &planned.extensions)
}

pub(crate) fn count(verdicts: &[Verdict]) -> Counts {
    let ready = verdicts.iter().filter(|verdict| verdict.phase == Phase::Ready).count();
    Counts { total: verdicts.len(), ready }
}

/// What an object says whose deletion waits for `count` Installations, of which the `first` stands like this.
pub(crate) fn deletion_waits(first: Option<&Verdict>, count: usize) -> Verdict {
    let why = first.map(|first| format!(", {count} in all; {}", first.message));
    reconciling!(InUse, "the deletion waits for its Installations{}", why.unwrap_or_default())
}

/// Nothing is installed for an object that could vanish before its Installations do.
pub(crate) fn waiting_for_finalizer() -> Verdict {
    reconciling!(Pending, "waiting for the sower without --worker-name to put its finalizer on it")
}

pub(crate) fn seeds(count: usize) -> String {
    if count == 1 { "1 seed".to_owned() } else { format!("{count} seeds") }
}
