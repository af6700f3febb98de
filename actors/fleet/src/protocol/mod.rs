//! What the hub and an [executor](crate::executor) ask of each other. For a seed that the hub dials these are plain calls.
//! For one with an agent they cross its connection, as JSON.
//!
//! The hub begins every exchange. An executor can ask only within a delivery, and is answered only about that seed.

mod calls;
mod demand;
pub(crate) mod greeting;
mod order;
pub(crate) mod wire;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sower_deliver::{
    Failure, Stray,
    previous_owner::{Mark, PreviousOwner},
    yaml,
};
use sower_proto::{
    ModuleSet, ModuleTemplate, ObjectMeta, Release, RuleDemand, Seed, Values, condition::Verdict,
};
use sower_runtime::Cause;

pub(crate) use self::{
    calls::{Remote, Reply, decode, encode},
    demand::{DemandQuestion, SeedRules},
    order::{
        Content, Converged, Ending, MOST_NAMES, Neighbour, Neighbours, Order, RecordFacts, Removal, Report,
        Usage,
    },
};

/// The namespace and the name of an add-on.
pub(crate) type Place = (String, String);

calls::declare! {
    /// What the hub asks of an agent itself.
    trait AgentApi, enum AgentCall {

        /// The version is not read if the cluster is the `known` one.
        fn probe(known: Option<Facts>) -> Facts;
        /// Starts a new executor, which reads everything afresh.
        fn open() -> ();
        /// Runs a [trial](sower_deliver::trial) of `sower plan`. It and its result are packed, and in base64.
        fn preview(trial: String) -> String;
        /// What to keep in repair whenever the hub is away.
        fn set_repairs(repairs: Repairs) -> ();
    }
}

calls::declare! {
    /// What a seed's actor has done on its cluster.
    trait SeedApi, enum SeedCall {
        /// The platform and the region of one node, as far as they can be read.
        fn node_facts() -> [Option<String>; 2];
        /// Whether the cluster's APIs have changed since a chart was rendered for them.
        fn refresh_apis() -> bool;
        /// Claims and labels the sower namespace. If another Seed has claimed it, gives that one's name instead.
        fn claim_namespace(claim: NamespaceClaim) -> Option<String>;
        /// Makes `copy`, which is that of the Seed `of`, or puts it right. A deleted one that is `confirmed` is made anew.
        fn keep_copy(copy: Box<Seed>, of: String, confirmed: Option<String>) -> SeedCopy;
        /// Lets the copy go, and deletes it if nobody has.
        fn remove_copy(copy: Box<Seed>) -> ();
        /// Records a warning on the copy, whose owner may not be able to see the hub.
        fn warn(copy: Box<ObjectMeta>, verdict: Verdict) -> ();
        /// The records of others than these.
        fn strays(known: Vec<Place>) -> Vec<Stray>;
        /// Notes in a stray's record that it is left on purpose.
        fn keep_stray(place: Place) -> ();
        /// Notes in a record that its Seed goes on under another name.
        fn hand_over(place: Place) -> ();
        /// Makes the self-service copy of `set`, or puts right all of it but the choice.
        fn keep_set_copy(set: Arc<ModuleSet>) -> ModuleSet;
        /// Writes the status of that copy.
        fn write_set_status(copy: Box<ModuleSet>) -> ModuleSet;
        /// Has the seed show these templates, and no others.
        fn stock_catalog(catalog: Vec<ModuleTemplate>) -> ();
        /// Removes that copy and the catalog, if there are any.
        fn close_self_service() -> ();
        /// What the cluster's objects ask for, as far as they have been listed. It tells of each change.
        fn follow_demand(question: DemandQuestion) -> Vec<RuleDemand>;
        /// The same from live reads, for the check before a delete.
        fn read_demand(question: DemandQuestion) -> Vec<RuleDemand>;
        /// The Installation `name` is gone. If it `may_remove`, what a held-up request brings back of it is removed, and the
        /// answer is when to ask again.
        fn forget(name: String, may_remove: bool) -> Option<Duration>;
    }
}

calls::declare! {
    /// What an executor may ask while it works on one [`Order`].
    trait HubApi, enum HubCall {
        /// Fails unless the seed is still this replica's, though its record has a `later` epoch.
        fn confirm_epoch(later: u64) -> ();
        /// Why the record, which the Seed `other` has written, may not be touched.
        fn rival(other: String) -> Option<Failure>;
        /// The other tools' objects on the hub that have left `marks`, and are still active.
        fn previous_owners(marks: BTreeSet<Mark>) -> BTreeSet<PreviousOwner>;
        /// What the Installations on this cluster would do to the objects that they share.
        fn intents() -> HashSet<String>;
        /// The seed's other add-ons, as they are planned.
        fn neighbours() -> Neighbours;
        /// What one of the seed's own releases is rendered from.
        fn content(release: Box<Release>) -> Content;
        /// The Secret values of the order's release, if they are those that `recorded` had, whose digest may be known.
        fn same_values(recorded: Box<Release>, digest: Option<String>) -> Option<Vec<Values>>;
        /// The objects of the order's reporter, and when their certificate is due.
        fn reporter() -> (Vec<yaml::Object>, Timestamp);
        /// Nothing is uninstalled without this. It fails unless a plan from live reads agrees.
        fn confirm_removal() -> Removal;
        /// Tells the module's set that finalizers were stripped.
        fn note_purge(what: String) -> ();
    }
}

/// An executor, in this process or in an agent.
#[async_trait]
pub(crate) trait Execute: SeedApi {
    /// One pass over one Installation. After an error there is nothing to report.
    async fn deliver(&self, order: Order, hub: &dyn HubApi) -> Result<Ending, Failure>;
}

/// Takes an executor's word that something has changed.
pub(crate) trait Wake: Send + Sync {
    fn wake(&self, whom: Whom, cause: &Cause);
}

/// Whom a change concerns.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Whom {
    Installation(Arc<str>),
    Seed(News),
}

/// What a seed's actor is told.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum News {
    /// A watch broke in a way that suggests that the cluster is gone.
    InDoubt,
    ApisChanged,
    /// The sower namespace, or a copy there, has changed.
    OwnChanged,
    /// What its objects ask for under a DemandRule has changed.
    DemandChanged,
    /// Anything may have changed.
    AllChanged,
}

/// What a cluster says of itself.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Facts {
    /// The UID of kube-system, which lasts as long as the cluster.
    pub(crate) id: String,
    pub(crate) version: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct NamespaceClaim {
    pub(crate) labels: BTreeMap<String, String>,
    /// The keys of sower's labels that are to go.
    pub(crate) dropped: Vec<String>,
    /// A Seed whose claim no longer counts.
    pub(crate) overrules: Option<String>,
    pub(crate) by_agent: bool,
}

/// What has become of a Seed's copy.
#[derive(Serialize, Deserialize)]
pub(crate) enum SeedCopy {
    /// The cluster is the hub, and the Seed is its own copy.
    Itself,
    Kept(Box<ObjectMeta>),
    /// Someone has deleted it. This is its UID.
    Deleted(String),
}

/// The add-ons that an agent repairs by itself. It is stored on the seed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Repairs {
    #[default]
    Nothing,
    AllBut(BTreeSet<Place>),
}
