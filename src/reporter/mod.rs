//! The reporter, which runs on a seed and tells the hub's listener what changes there.
//!
//! It reads its settings and its certificate from the seed itself, so neither a change nor a renewal
//! needs a restart.

mod changes;
mod outbox;

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, anyhow};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, Client, runtime::watcher::Config};
use sower_deliver::{explain, served};
use sower_proto::push::{REPORTER, REPORTER_KEY, Reporter, Subject};
use sower_runtime::{ActorType, Cause, Family, Feed, Next, Pass, Runtime, Watch};

use self::{changes::Changes, outbox::Outbox};

/// Nothing tells of a CRD's arrival.
const LOOK_AGAIN: Duration = Duration::from_secs(2);

/// Starts the reporter for the seed whose sower namespace is `namespace`.
pub(crate) async fn start(runtime: &Runtime, client: Client, namespace: &str) -> anyhow::Result<()> {
    let (outbox, family) = (Outbox::default(), Family::default());
    runtime.register(outbox.senders(), outbox.clone()).await?;
    runtime
        .register(
            &family,
            Watching { client, namespace: namespace.to_owned(), outbox, family: family.clone() },
        )
        .await?;
    family.wake(REPORTER, &Cause::new("the reporter started"));
    Ok(())
}

struct Watching {
    client: Client,
    namespace: String,
    outbox: Outbox,
    family: Family,
}

#[derive(Default)]
struct Watches {
    /// On its own ConfigMap and Secret.
    own: Option<(Feed<()>, [Watch; 2])>,
    subjects: BTreeMap<Subject, Changes>,
    /// How many passes in a row have found a kind missing.
    misses: u32,
}

impl ActorType for Watching {
    const NAME: &str = "reporter";
    type State = Watches;

    async fn reconcile(&self, pass: &Pass, watches: &mut Watches) -> anyhow::Result<Next> {
        let Self { client, namespace, .. } = self;
        if watches.own.is_none() {
            let family = self.family.clone();
            let own = || Config::default().fields(&format!("metadata.name={REPORTER}"));
            let feed = pass
                .scope()
                .feed(move |()| family.wake(REPORTER, &Cause::observed("its settings changed")))
                .await?;
            let settings = feed.watch::<ConfigMap>(Api::namespaced(client.clone(), namespace), own(), drop);
            let credentials = feed.watch::<Secret>(Api::namespaced(client.clone(), namespace), own(), drop);
            watches.own = Some((feed, [settings, credentials]));
        }
        // If either is gone, the reporter goes on as it was, and so can report that.
        let (reporter, secret) = self.settings().await?;
        self.outbox.connect(&reporter.url, &secret)?;

        watches.subjects.retain(|subject, _| reporter.watches.contains(subject));
        let mut is_complete = true;
        for subject in reporter.watches {
            if watches.subjects.contains_key(&subject) {
                continue;
            }
            let kind = &subject.resource;
            match served(client, &kind.group, &kind.version, |resource| resource.plural == kind.resource)
                .await
            {
                Ok(Some(resource)) => {
                    let changes =
                        Changes::watch(pass.scope(), client, &subject, &resource, self.outbox.clone())
                            .await?;
                    watches.subjects.insert(subject, changes);
                }
                unserved => {
                    tracing::debug!(kind.group, kind.resource, error = ?unserved.err(), "a kind is not served");
                    is_complete = false;
                }
            }
        }
        watches.misses = if is_complete { 0 } else { watches.misses + 1 };
        tracing::debug!(watches = watches.subjects.len(), "watching");
        Ok(if is_complete { Next::Idle } else { Next::After(LOOK_AGAIN * watches.misses.min(30)) })
    }
}

impl Watching {
    async fn settings(&self) -> anyhow::Result<(Reporter, Secret)> {
        let Self { client, namespace, .. } = self;
        let fix = "the hub delivers it to a seed with `observe: Push`, if sower runs with --listen";
        let failed = |error| anyhow!("cannot read {namespace}/{REPORTER}: {}; {fix}", explain(&error));
        let settings =
            Api::<ConfigMap>::namespaced(client.clone(), namespace).get(REPORTER).await.map_err(failed)?;
        let secret =
            Api::<Secret>::namespaced(client.clone(), namespace).get(REPORTER).await.map_err(failed)?;
        let text = settings.data.unwrap_or_default().remove(REPORTER_KEY).unwrap_or_default();
        let reporter = serde_json::from_str(&text)
            .with_context(|| format!("{REPORTER_KEY} in ConfigMap {namespace}/{REPORTER} is unsound"))?;
        Ok((reporter, secret))
    }
}
