//! The index, for a program that only looks.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::bail;
use k8s_openapi::api::core::v1::Secret;
use kube::{Client, ResourceExt};
use sower_plan::Index;
use sower_proto::{Package, PackageRevisionSpec, push::REPORTER};
use sower_runtime::{Cause, Family, Runtime};
use tokio::sync::watch;

use super::{
    Hub, State, Watcher,
    route::{Audience, News},
};
use crate::{AddedSource, package::snapshot};

const SECRET: &str = "Secret";
const PATIENCE: Duration = Duration::from_mins(2);

/// A live copy of what sower plans from. It writes nothing.
pub struct Mirror {
    shown: Arc<Shown>,
    _runtime: Runtime,
}

struct Shown {
    hub: Hub,
    namespace: String,
    /// Counts the changes.
    version: watch::Sender<u64>,
}

impl Audience for Shown {
    fn hub(&self) -> &Hub {
        &self.hub
    }

    fn scope(&self) -> (&str, &str) {
        (&self.namespace, "")
    }

    fn hear(&self, state: &mut State, news: News) {
        if state.refused.remove(SECRET).is_some() {
            state.index.secrets = None;
            state.listed.insert(SECRET, true);
        }
        // Only the service knows how it is run, but each reporter's release shows that.
        if matches!(news, News::Read)
            || matches!(&news, News::Changed { what, .. } if what.contains(REPORTER))
        {
            let reporter =
                state.index.installations.all().find_map(|it| it.spec.release.as_ref()?.reporter.clone());
            state.index.listener = reporter;
        }
        if !matches!(news, News::Inquiry(_) | News::Loss(_)) {
            self.version.send_modify(|it| *it += 1);
        }
    }
}

impl Mirror {
    /// Returns once the hub has been read. Without the right to list the Secrets in sower's `namespace`,
    /// the index has none.
    pub async fn start(hub: Client, namespace: &str, sources: &[AddedSource]) -> anyhow::Result<Self> {
        let shown = Arc::new(Shown {
            hub: Hub::new(hub, sources),
            namespace: namespace.to_owned(),
            version: watch::Sender::new(0),
        });
        let (runtime, family, mut changes) =
            (Runtime::start().await?, Family::default(), shown.version.subscribe());
        runtime.register_local(&family, Watcher(shown.clone())).await?;
        family.wake("hub", &Cause::new("a command started"));
        let (complete, refusal) =
            (|| shown.hub.view(|_| ()).is_some(), || shown.hub.state.read().refused.clone().pop_first());
        let _ = tokio::time::timeout(PATIENCE, async {
            while !complete() && refusal().is_none() && changes.changed().await.is_ok() {}
        })
        .await;
        match refusal() {
            Some((kind, why)) if why.ends_with("(404)") && sources.iter().any(|it| it.kind() == kind) => {
                bail!("the hub has no CRD for {kind}; start this program's `run` there")
            }
            Some((_, why)) if why.ends_with("(404)") => {
                bail!(
                    "this cluster has no sower CRDs; start `sower run` there, or name the hub with --context"
                )
            }
            Some((kind, why)) => bail!("cannot list the {kind} objects: {why}"),
            None if !complete() => {
                bail!("the hub has not listed all kinds within {PATIENCE:?}")
            }
            None => Ok(Self { shown, _runtime: runtime }),
        }
    }

    /// Reads the index. Changes wait meanwhile.
    pub fn view<R>(&self, read: impl FnOnce(&Index) -> R) -> R {
        read(&self.shown.hub.state.read().index)
    }

    /// It grows with each change.
    pub fn version(&self) -> watch::Receiver<u64> {
        self.shown.version.subscribe()
    }

    /// Whether every watch works. If not, the index may be out of date.
    pub fn is_current(&self) -> bool {
        self.shown.hub.state.read().listed.iter().all(|(kind, works)| *works || *kind == SECRET)
    }

    /// The revision that sower would make of `package`, with its source fetched if that has changed. An error
    /// that is a [`Failure`](sower_deliver::Failure) is the Package's own. `planned` are Secrets that stand in for the hub's.
    pub async fn revision(
        &self,
        package: &Package,
        planned: &BTreeMap<String, Secret>,
    ) -> anyhow::Result<PackageRevisionSpec> {
        Ok(snapshot::draft(&self.shown.hub, (&self.shown.namespace, planned), &package.name_any(), package)
            .await?
            .spec)
    }

    /// The added sources that it watches.
    pub fn sources(&self) -> &[AddedSource] {
        &self.shown.hub.sources
    }

    /// The connection.
    pub fn client(&self) -> &Client {
        &self.shown.hub.client
    }
}
