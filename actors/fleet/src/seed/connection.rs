//! Reaching a seed: its credentials, and the probe that says whether it answers.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, ResourceExt};
use sower_deliver::{connect, explain};
use sower_proto::{KubeconfigRef, Seed, condition::Verdict, digest};
use sower_runtime::{Backoff, Scope};
use tokio::time::Instant;

use super::link::Link;
use crate::Shared;

const PROBE_DEADLINE: Duration = Duration::from_secs(10);
const PROBE_EVERY: Backoff = Backoff { first: Duration::from_mins(1), most: Duration::from_mins(1) };
const RECONNECT: Backoff = Backoff { first: Duration::from_millis(500), most: Duration::from_secs(30) };

/// A seed has a link only while it answers. A new link reads everything afresh, as after a restart.
#[derive(Default)]
pub(crate) struct Connection {
    /// With the digest of the Seed's UID and kubeconfig.
    link: Option<(Link, String)>,
    last: Option<Check>,
    failures: u32,
}

struct Check {
    of: Origin,
    verdict: Verdict,
    next: Instant,
}

/// A change to any of these calls for a check at once.
#[derive(PartialEq)]
struct Origin {
    seed_uid: Option<String>,
    kubeconfig: Option<KubeconfigRef>,
    secret_version: Option<String>,
}

impl Connection {
    pub(super) fn link(&mut self) -> Option<&mut Link> {
        self.link.as_mut().map(|(link, _)| link)
    }

    pub(super) fn next_check(&self) -> Duration {
        self.last.as_ref().map_or(Duration::ZERO, |last| last.next.duration_since(Instant::now()))
    }

    /// Says whether the seed is reachable. It connects or probes only if that is due.
    pub(super) async fn check(
        &mut self,
        shared: &Arc<Shared>,
        scope: &Scope,
        seed: &Seed,
    ) -> anyhow::Result<Verdict> {
        let kubeconfig = seed.spec.kubeconfig.clone();
        let secret_version = kubeconfig.as_ref().and_then(|it| shared.hub.secret_version(&it.secret_name));
        let origin = Origin { seed_uid: seed.uid(), kubeconfig, secret_version };
        let in_doubt = self.link().is_some_and(|link| link.watches.take_doubt());
        let same_origin = self.last.as_ref().filter(|last| last.of == origin);
        if let Some(last) = same_origin.filter(|last| !in_doubt && Instant::now() < last.next) {
            return Ok(last.verdict.clone());
        }

        let reached = match (&self.link, same_origin) {
            (Some((link, credentials)), Some(_)) => Ok((link.cluster.client().clone(), credentials.clone())),
            _ => self.client(shared, seed).await?,
        };
        let probed = match reached {
            Ok((client, credentials)) => probe(&client).await.map(|version| (client, credentials, version)),
            Err(verdict) => Err(verdict),
        };
        let (verdict, pause) = match probed {
            Ok((client, credentials, version)) => {
                self.link.take_if(|(_, present)| *present != credentials);
                match self.link() {
                    Some(link) => link.version = version,
                    None => {
                        self.link =
                            Some((Link::open(shared, scope, seed, client, version).await?, credentials));
                    }
                }
                self.failures = 0;
                (Verdict::ready("Connected", "its API server answers"), PROBE_EVERY.delay(1))
            }
            Err(verdict) => {
                (self.link, self.failures) = (None, self.failures.saturating_add(1));
                (verdict, RECONNECT.delay(self.failures))
            }
        };
        self.last = Some(Check { of: origin, verdict: verdict.clone(), next: Instant::now() + pause });
        Ok(verdict)
    }

    /// A client and the digest of its credentials, or what is wrong with them. The outer error is the hub's.
    async fn client(
        &self,
        shared: &Shared,
        seed: &Seed,
    ) -> anyhow::Result<Result<(Client, String), Verdict>> {
        let Some(KubeconfigRef { secret_name, key }) = &seed.spec.kubeconfig else {
            return Ok(Ok((shared.hub.client.clone(), digest(&seed.uid()))));
        };
        let namespace = &shared.settings.namespace;
        let place = format!("Secret {namespace}/{secret_name}");
        let secret =
            Api::<Secret>::namespaced(shared.hub.client.clone(), namespace).get_opt(secret_name).await;
        let Some(secret) =
            secret.map_err(|error| anyhow::anyhow!("cannot read {place}: {}", explain(&error)))?
        else {
            let fix =
                format!("kubectl -n {namespace} create secret generic {secret_name} --from-file={key}=FILE");
            return Ok(Err(Verdict::stalled(
                "SecretMissing",
                format!("there is no {place}; make it with `{fix}`"),
            )));
        };
        let Some(kubeconfig) = secret.data.unwrap_or_default().remove(key) else {
            let message = format!("{place} has no key {key}; add it, or set spec.kubeconfig.key");
            return Ok(Err(Verdict::stalled("SecretMissing", message)));
        };
        let credentials = digest(&(seed.uid(), &kubeconfig));
        if let Some((link, _)) = self.link.as_ref().filter(|(_, present)| *present == credentials) {
            return Ok(Ok((link.cluster.client().clone(), credentials)));
        }
        Ok(connect::seed_client(&kubeconfig.0).map(|client| (client, credentials)).map_err(|why| {
            Verdict::stalled("KubeconfigInvalid", format!("correct the kubeconfig in {place}: {why}"))
        }))
    }
}

/// The cluster's version, or why it gave none.
async fn probe(client: &Client) -> Result<String, Verdict> {
    let cause = match tokio::time::timeout(PROBE_DEADLINE, client.apiserver_version()).await {
        Ok(Ok(version)) => return Ok(version.git_version),
        Ok(Err(kube::Error::Api(status))) if matches!(status.code, 401 | 403) => {
            let message = "the cluster refuses the kubeconfig's credentials; put working ones in its Secret";
            return Err(Verdict::stalled("Unauthorized", message));
        }
        Ok(Err(error)) => explain(&error),
        Err(_) => format!("no answer within {PROBE_DEADLINE:?}"),
    };
    let fix = "check that it is up, and the server and certificate authority in its kubeconfig";
    Err(Verdict::stalled("Unreachable", format!("cannot reach the cluster: {cause}; {fix}")))
}
