//! Reaching a seed: its credentials, and when to probe it.

use std::time::Duration;

use kube::ResourceExt;
use sower_deliver::Failure;
use sower_plan::summary;
use sower_proto::{
    KubeconfigRef, MetaExt, Seed,
    condition::{Phase, Verdict},
    names, ready, stalled,
};
use sower_runtime::{Backoff, Scope};
use tokio::time::Instant;

use super::{
    agent::AgentHold,
    context::Context,
    link::Link,
    route::{self, Route},
};
use crate::{
    hub::Requeue,
    protocol::{Facts, News},
    seed_access::SeedAccess,
};

const PROBE: Backoff = Backoff { first: Duration::from_secs(1), most: Duration::from_mins(1) };
/// How often a probe also reads the cluster's version and APIs. That takes up to four more requests.
const SURVEY: Duration = Duration::from_mins(5);
const RECONNECT: Backoff = Backoff { first: Duration::from_millis(500), most: Duration::from_secs(30) };

/// A seed has a link only while it answers as the cluster that it is pinned to. A new link reads
/// everything afresh, as after a restart.
#[derive(Default)]
pub(crate) struct Connection {
    /// With what stands for its credentials.
    link: Option<(Link, String)>,
    pub(super) agent: AgentHold,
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
    /// The connection of its agent, or why there is none.
    agent: Option<Result<u64, Verdict>>,
    secret_version: Option<String>,
    confirmed: Option<String>,
}

impl Connection {
    /// Ends the link, and forgets all checks. An agent stays connected.
    pub(super) fn reset(&mut self) {
        *self = Self { agent: std::mem::take(&mut self.agent), ..Self::default() };
    }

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
        self.link().inspect(|link| link.signals.note(News::AllChanged));
    }

    /// Says whether the seed is reachable. It connects or probes only if that is due.
    pub(super) async fn check(
        &mut self,
        ctx: &Context,
        scope: &Scope,
        seed: &Seed,
    ) -> anyhow::Result<Verdict> {
        let agent = self.agent.find(ctx, seed).inspect_err(|_| (self.link, self.last) = (None, None))?;
        let kubeconfig = seed.spec.kubeconfig.clone();
        let secret = kubeconfig.as_ref().and_then(|kubeconfig| ctx.hub.cache.secret(&kubeconfig.secret_name));
        let confirmed = names::annotation(&seed.metadata, names::CONFIRMED_ANNOTATION).map(str::to_owned);
        let secret_version = secret.as_ref().and_then(|secret| secret.resource_version.clone());
        let inputs = CheckInputs {
            seed_uid: seed.uid(),
            kubeconfig,
            is_hub: seed.spec.hub,
            agent: agent.clone().map(|found| found.map(|session| session.id)),
            secret_version,
            confirmed,
        };
        let [in_doubt, apis_changed] = [News::InDoubt, News::ApisChanged]
            .map(|news| self.link().is_some_and(|link| link.signals.take(news)));
        if apis_changed {
            self.soon = 3;
        }
        let same_inputs = self.last.as_ref().filter(|last| last.of == inputs);
        let is_due = in_doubt || apis_changed;
        if let Some(last) = same_inputs.filter(|last| !is_due && Instant::now() < last.next) {
            return Ok(last.verdict.clone());
        }

        self.surveyed
            .take_if(|at| at.elapsed() >= SURVEY || is_due || self.soon > 0 || same_inputs.is_none());
        let known = self.surveyed.and(self.link.as_ref()).map(|(link, _)| link.facts.clone());
        let reached = match (&self.link, same_inputs) {
            (Some((link, credentials)), Some(_)) => Ok((link.route.clone(), credentials.clone())),
            _ => match agent {
                Some(found) => found.map(|session| (Route::Agent(session.clone()), session.id.to_string())),
                None => self.dial(ctx, seed).await?,
            },
        };
        let probed = match reached {
            Ok((route, credentials)) => tokio::select! {
                probed = route.probe(known) => probed?.map(|facts| (route, credentials, facts)),
                () = scope.stopping() => return Err(Requeue::Stopping.into()),
            },
            Err(verdict) => Err(verdict),
        };
        // A Seed that has lost its kubeconfig has not asked for the hub, and no confirmation may lead there.
        let is_unnamed = seed.spec.ways() == 0;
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
        let mut unopened = None;
        let verdict = match probed {
            Ok(_) if other_cluster.is_some() => another_cluster(seed),
            Ok((route, credentials, facts)) => {
                self.link.take_if(|(link, present)| *present != credentials || link.facts.id != facts.id);
                let is_survey = self.surveyed.is_none();
                self.surveyed.get_or_insert_with(Instant::now);
                match self.link() {
                    Some(link) if is_survey => link.refresh(facts).await,
                    Some(_) => {}
                    None => {
                        let opened = Link::open(ctx, scope, seed, route, facts).await;
                        match opened.map_err(anyhow::Error::downcast::<Failure>) {
                            Ok(link) => self.link = Some((link, credentials)),
                            Err(Ok(failure)) => unopened = Some(route::unreached(failure)),
                            Err(Err(error)) => return Err(error),
                        }
                    }
                }
                match secret.filter(|secret| secret.is_deleting()) {
                    Some(_) => ready!(Connected, "its Secret was deleted, and stays while the Seed names it"),
                    None => ready!(Connected, "its API server answers"),
                }
            }
            Err(verdict) => verdict,
        };
        let verdict = unopened.unwrap_or(verdict);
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

    /// A route and the digest of its credentials, or what is wrong with them. The outer error is the hub's.
    async fn dial(&self, ctx: &Context, seed: &Seed) -> anyhow::Result<Result<(Route, String), Verdict>> {
        let secret = match &seed.spec.kubeconfig {
            Some(kubeconfig) => ctx.hub.secret_data(&kubeconfig.secret_name).await?,
            None => None,
        };
        Ok(SeedAccess::new(seed, &ctx.hub.namespace, secret).and_then(|access| {
            let credentials = access.digest();
            match self.link.as_ref().filter(|(_, present)| *present == credentials) {
                Some((link, _)) => Ok((link.route.clone(), credentials)),
                None => Ok((
                    Route::Dialled(access.client(
                        &ctx.hub.client,
                        &ctx.allowed,
                        Some(ctx.replica.guard()),
                    )?),
                    credentials,
                )),
            }
        }))
    }
}

fn another_cluster(seed: &Seed) -> Verdict {
    let fix =
        format!("correct it, or accept the new cluster with `sower confirm --seed {}`", seed.name_any());
    let way = if seed.spec.agent.is_some() { "agent now runs on" } else { "kubeconfig now leads to" };
    stalled!(ClusterChanged, "its {way} another cluster, which is left alone; {fix}")
}
