//! Reaching a seed: its credentials, and when to probe it.

use std::time::Duration;

use kube::{Client, ResourceExt};
use sower_plan::summary;
use sower_proto::{
    KubeconfigRef, MetaExt, Seed,
    condition::{Phase, Verdict},
    names, ready, stalled,
};
use sower_runtime::{Backoff, Scope};
use tokio::time::Instant;

use super::{
    context::Context,
    link::Link,
    probe::{Facts, probe},
};
use crate::{hub::Requeue, seed_access::SeedAccess};

const PROBE: Backoff = Backoff { first: Duration::from_secs(1), most: Duration::from_mins(1) };
/// How often a probe also reads the cluster's version and APIs. That takes up to four more requests.
const SURVEY: Duration = Duration::from_mins(5);
const RECONNECT: Backoff = Backoff { first: Duration::from_millis(500), most: Duration::from_secs(30) };

/// A seed has a link only while it answers as the cluster that it is pinned to. A new link reads
/// everything afresh, as after a restart.
#[derive(Default)]
pub(crate) struct Connection {
    /// With the digest of the Seed's UID and kubeconfig.
    link: Option<(Link, String)>,
    last: Option<Check>,
    failures: u32,
    /// Probes still to be made at short intervals: a server lists a new API a moment after it has it.
    soon: u32,
    /// When the version and the APIs were last read. `None` if that is due.
    surveyed: Option<Instant>,
}

struct Check {
    of: CheckInputs,
    verdict: Verdict,
    /// The ID of a cluster that answered, but is not the pinned one.
    other_cluster: Option<String>,
    next: Instant,
}

/// A change to any of these calls for a check at once.
#[derive(PartialEq)]
struct CheckInputs {
    seed_uid: Option<String>,
    kubeconfig: Option<KubeconfigRef>,
    is_hub: bool,
    secret_version: Option<String>,
    confirmed: Option<String>,
}

impl Connection {
    pub(super) fn link(&mut self) -> Option<&mut Link> {
        self.link.as_mut().map(|(link, _)| link)
    }

    pub(super) fn other_cluster(&self) -> Option<String> {
        self.last.as_ref()?.other_cluster.clone()
    }

    pub(super) fn next_check(&self) -> Duration {
        self.last.as_ref().map_or(Duration::ZERO, |last| last.next.duration_since(Instant::now()))
    }

    /// Has the next pass probe the cluster and read everything on it.
    pub(super) fn probe_now(&mut self) {
        self.last.iter_mut().for_each(|last| last.next = Instant::now());
        self.surveyed = None;
        self.link().inspect(|link| link.watches.doubt_all());
    }

    /// Says whether the seed is reachable. It connects or probes only if that is due.
    pub(super) async fn check(
        &mut self,
        ctx: &Context,
        scope: &Scope,
        seed: &Seed,
    ) -> anyhow::Result<Verdict> {
        let kubeconfig = seed.spec.kubeconfig.clone();
        let secret = kubeconfig.as_ref().and_then(|kubeconfig| ctx.hub.cache.secret(&kubeconfig.secret_name));
        let confirmed = names::annotation(&seed.metadata, names::CONFIRMED_ANNOTATION).map(str::to_owned);
        let secret_version = secret.as_ref().and_then(|secret| secret.resource_version.clone());
        let inputs = CheckInputs {
            seed_uid: seed.uid(),
            kubeconfig,
            is_hub: seed.spec.hub,
            secret_version,
            confirmed,
        };
        let probe_reasons = self.link().map(|link| link.watches.take_probe_reasons()).unwrap_or_default();
        if probe_reasons.apis_changed {
            self.soon = 3;
        }
        let same_inputs = self.last.as_ref().filter(|last| last.of == inputs);
        let is_due = probe_reasons.in_doubt || probe_reasons.apis_changed;
        if let Some(last) = same_inputs.filter(|last| !is_due && Instant::now() < last.next) {
            return Ok(last.verdict.clone());
        }

        self.surveyed
            .take_if(|at| at.elapsed() >= SURVEY || is_due || self.soon > 0 || same_inputs.is_none());
        let known = self.surveyed.and(self.link.as_ref()).map(|(link, _)| link.facts.clone());
        let reached = match (&self.link, same_inputs) {
            (Some((link, credentials)), Some(_)) => Ok((link.cluster.client().clone(), credentials.clone())),
            _ => self.client(ctx, seed).await?,
        };
        let probed = match reached {
            Ok((client, credentials)) => tokio::select! {
                probed = probe(&client, known) => probed.map(|facts| (client, credentials, facts)),
                () = scope.stopping() => return Err(Requeue::Stopping.into()),
            },
            Err(verdict) => Err(verdict),
        };
        // A Seed that has lost its kubeconfig has not asked for the hub, and no confirmation may lead there.
        let is_unnamed = seed.spec.kubeconfig.is_none() && !seed.spec.hub;
        let probed = match probed {
            Ok((.., facts)) if is_unnamed && seed.cluster_id() != Some(&facts.id) => {
                Err(summary::unnamed_cluster())
            }
            probed => probed,
        };
        let is_other_cluster = |facts: &Facts| {
            seed.cluster_id().is_some_and(|id| id != facts.id) && !seed.has_confirmed(&facts.id)
        };
        let other_cluster = probed
            .as_ref()
            .ok()
            .map(|(.., facts)| facts)
            .filter(|facts| is_other_cluster(facts))
            .map(|it| it.id.clone());
        let verdict = match probed {
            Ok(_) if other_cluster.is_some() => another_cluster(seed),
            Ok((client, credentials, facts)) => {
                self.link.take_if(|(link, present)| *present != credentials || link.facts.id != facts.id);
                let is_survey = self.surveyed.is_none();
                self.surveyed.get_or_insert_with(Instant::now);
                match self.link() {
                    Some(link) if is_survey => link.refresh(facts).await,
                    Some(_) => {}
                    None => {
                        self.link = Some((Link::open(ctx, scope, seed, client, facts).await?, credentials));
                    }
                }
                match secret.filter(|secret| secret.is_deleting()) {
                    Some(_) => ready!(Connected, "its Secret was deleted, and stays while the Seed names it"),
                    None => ready!(Connected, "its API server answers"),
                }
            }
            Err(verdict) => verdict,
        };
        self.soon = self.soon.saturating_sub(1);
        let pause = PROBE.delay(if self.soon > 0 { 3 - self.soon } else { u32::MAX });
        self.last =
            Some(Check { of: inputs, verdict: verdict.clone(), other_cluster, next: Instant::now() + pause });
        if verdict.phase != Phase::Ready {
            self.refuse(verdict.clone());
        }
        Ok(verdict)
    }

    /// Ends the link, and has checks give `verdict` until the next attempt is due.
    pub(super) fn refuse(&mut self, verdict: Verdict) {
        (self.link, self.failures) = (None, self.failures.saturating_add(1));
        if let Some(last) = &mut self.last {
            (last.verdict, last.next) = (verdict, Instant::now() + RECONNECT.delay(self.failures));
        }
    }

    /// The link has proved usable, so the next failure is the first.
    pub(super) fn accept(&mut self) {
        self.failures = 0;
    }

    /// A client and the digest of its credentials, or what is wrong with them. The outer error is the hub's.
    async fn client(&self, ctx: &Context, seed: &Seed) -> anyhow::Result<Result<(Client, String), Verdict>> {
        let secret = match &seed.spec.kubeconfig {
            Some(kubeconfig) => ctx.hub.secret_data(&kubeconfig.secret_name).await?,
            None => None,
        };
        Ok(SeedAccess::new(seed, &ctx.hub.namespace, secret).and_then(|access| {
            let credentials = access.digest();
            match self.link.as_ref().filter(|(_, present)| *present == credentials) {
                Some((link, _)) => Ok((link.cluster.client().clone(), credentials)),
                None => Ok((
                    access.client(&ctx.hub.client, &ctx.allowed, Some(ctx.replica.guard()))?,
                    credentials,
                )),
            }
        }))
    }
}

fn another_cluster(seed: &Seed) -> Verdict {
    let fix =
        format!("correct it, or accept the new cluster with `sower confirm --seed {}`", seed.name_any());
    stalled!(ClusterChanged, "its kubeconfig now leads to another cluster, which is left alone; {fix}")
}
