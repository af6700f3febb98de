//! The actor that holds one watch per kind.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, core::PartialObjectMeta, runtime::watcher::Config};
use sower_plan::{Index, Secrets, Store};
use sower_proto::{
    Assignment, BackupBucket, BackupEntry, Configuration, Inquiry, Installation, ModuleSet, ModuleTemplate,
    Package, PackageRevision, Placement, Registration, Seed, Shoot, Strategy, names,
};
use sower_runtime::{ActorType, Change, Feed, Next, Pass, Watch};

use super::{
    State,
    route::{self, Audience},
};

pub(crate) struct Watcher(pub(crate) Arc<dyn Audience>);

pub(crate) enum Event {
    Seed(Box<Change<Seed>>),
    Configuration(Box<Change<Configuration>>),
    Package(Box<Change<Package>>),
    Revision(Box<Change<PackageRevision>>),
    Installation(Box<Change<Installation>>),
    Registration(Box<Change<Registration>>),
    Shoot(Box<Change<Shoot>>),
    Bucket(Box<Change<BackupBucket>>),
    Entry(Box<Change<BackupEntry>>),
    Template(Box<Change<ModuleTemplate>>),
    Set(Box<Change<ModuleSet>>),
    Watcher(Box<Change<sower_proto::Watcher>>),
    Placement(Box<Change<Placement>>),
    Assignment(Box<Change<Assignment>>),
    Strategy(Box<Change<Strategy>>),
    Secret(Box<Change<PartialObjectMeta<Secret>>>),
    Inquiry(Box<Change<PartialObjectMeta<Inquiry>>>),
    /// Of an added source, whose type only this knows.
    Added(Box<Take>),
}

type Take = dyn FnOnce(&dyn Audience) + Send;

impl ActorType for Watcher {
    const NAME: &str = "hub";
    type State = Option<(Feed<Event>, Vec<Watch>)>;

    async fn reconcile(&self, pass: &Pass, watches: &mut Self::State) -> anyhow::Result<Next> {
        let (audience, hub, (namespace, worker)) = (self.0.clone(), self.0.hub(), self.0.scope());
        // After a restart the index has missed an event, so it is built anew.
        *watches = None;
        {
            let (mut state, mut index) = (hub.state.write(), Index::new(namespace));
            (index.listener, index.secrets) = (state.index.listener.take(), Some(Secrets::default()));
            index.definitions = std::mem::take(&mut state.index.definitions);
            index.added = hub.sources.iter().map(|it| (it.kind(), Store::new())).collect();
            *state = State { index, ..State::default() };
        }

        let (client, all) = (|| hub.client.clone(), Config::default);
        // No selector can say "absent or empty", and the unnamed worker sums up all seeds anyway.
        // Copies are there if this cluster is also a seed of another hub.
        let seeds = match worker {
            "" => all().labels(&format!("!{}", names::COPY_LABEL)),
            worker => all().labels(&format!("{}={worker},!{}", names::WORKER_LABEL, names::COPY_LABEL)),
        };
        let secrets = Api::namespaced(client(), namespace);
        let inquiries = Api::namespaced(client(), namespace);
        // Packages carry whole charts.
        let bulky = || all().page_size(20);
        let feed = pass.scope().feed(move |event| route::observe(&*audience, event)).await?;
        let mut started = vec![
            feed.watch(Api::all(client()), seeds, |change| Event::Seed(change.into())),
            feed.watch(Api::all(client()), all(), |change| Event::Configuration(change.into())),
            feed.watch(Api::all(client()), bulky(), |change| Event::Package(change.into())),
            feed.watch(Api::all(client()), bulky(), |change| Event::Revision(change.into())),
            feed.watch(Api::all(client()), all(), |change| Event::Installation(change.into())),
            feed.watch(Api::all(client()), all(), |change| Event::Registration(change.into())),
            feed.watch(Api::all(client()), all(), |change| Event::Shoot(change.into())),
            feed.watch(Api::all(client()), all(), |change| Event::Bucket(change.into())),
            feed.watch(Api::all(client()), all(), |change| Event::Entry(change.into())),
            feed.watch(Api::all(client()), all(), |change| Event::Template(change.into())),
            feed.watch(Api::all(client()), all(), |change| Event::Set(change.into())),
            feed.watch(Api::all(client()), all(), |change| Event::Watcher(change.into())),
            feed.watch(Api::all(client()), all(), |change| Event::Placement(change.into())),
            feed.watch(Api::all(client()), all(), |change| Event::Assignment(change.into())),
            feed.watch(Api::all(client()), all(), |change| Event::Strategy(change.into())),
            feed.watch(secrets, all(), |change| Event::Secret(change.into())),
            feed.watch(inquiries, all(), |change| Event::Inquiry(change.into())),
        ];
        started.extend(hub.sources.iter().map(|it| it.typed.watch(&feed, client())));
        *watches = Some((feed, started));
        Ok(Next::Idle)
    }
}
