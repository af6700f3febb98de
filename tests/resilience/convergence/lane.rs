//! One hub and one sower, with the proxy before every server.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use fastrand::Rng;
use serde_json::Value;
use sower::sandbox::{Service, Signal, User};
use tokio::time::{sleep, timeout};

use super::{
    outside::{Agent, Branch},
    snapshot::Snapshot,
};
use crate::rig::{Fault, Flow, Proxy, Rig, eventually, pick, succeeded};

/// What is wanted on the hub, by `KIND/NAME`. [`ON_THE_SEED`] and [`IN_GIT`] are elsewhere.
pub(super) type Files = BTreeMap<String, Value>;

/// The ConfigMap `asker` on the first seed.
pub(super) const ON_THE_SEED: &str = "OnTheSeed/asker";
/// The manifests on the branch.
pub(super) const IN_GIT: &str = "Git/app";

const HEIR: &str = "heir";
/// An event comes this soon after the status that it is about.
const QUIET: Duration = Duration::from_millis(500);
/// Longer than a sower at rest keeps a status back.
const RESTED: Duration = Duration::from_millis(2500);
/// How long a fault may go on, unless it is at a certain write.
const LONGEST_FAULT: Duration = Duration::from_secs(4);
/// About half of these faults outlast the Lease.
const LONGEST_FOR_LEASES: u64 = 18_000;

pub(super) struct Lane {
    pub(super) rig: Rig,
    pub(super) random: Rng,
    /// By sort: the runs in which a fault has struck.
    pub(super) strikes: [usize; Fault::SORTS],
    /// The paths that sower asked to delete in the last run.
    pub(super) deleted: BTreeSet<String>,
    pub(super) files: Files,
    /// For the message of a failure.
    pub(super) doing: String,
    /// How many of the clusters have a Seed at any time.
    pub(super) clusters: usize,
    pub(super) proxy: Proxy,
    pub(super) branch: Option<Branch>,
    agent: Option<Agent>,
}

impl Lane {
    pub(super) async fn start(mut rig: Rig, seed: u64) -> Self {
        let proxy = Proxy::new(seed);
        std::fs::write(rig.account(), proxy.to(&rig.hub.cluster).await).unwrap();
        for cluster in rig.seeds.iter().map(|it| &it.cluster) {
            rig.hub.secret(cluster.name(), "kubeconfig", &proxy.to(cluster).await).await;
        }
        rig.hub.secret("values", "values.yaml", "secret: s").await;
        // So that each lane has the same names for its snapshots.
        rig.hub.secret("sower-snapshot-key", "key", "k").await;
        rig.start(&[]).await;
        let (strikes, deleted, files, doing) = Default::default();
        Self {
            rig,
            random: Rng::with_seed(seed),
            strikes,
            deleted,
            files,
            doing,
            clusters: 3,
            proxy,
            branch: None,
            agent: None,
        }
    }

    /// Has the first seed join by agent.
    pub(super) async fn add_agent(&mut self) {
        self.rig.stop().await;
        self.rig.take_agents();
        self.rig.start(&[]).await;
        self.agent = Some(Agent::join(&self.rig, &self.proxy).await);
    }

    pub(super) fn runs(&self) -> usize {
        self.strikes.iter().sum()
    }

    /// Applies what differs, Packages first, and deletes what `files` lacks.
    pub(super) async fn change_to(&mut self, files: &Files) {
        let mut changed: Vec<_> =
            files.iter().filter(|(id, text)| self.files.get(*id) != Some(text)).collect();
        changed.sort_by_key(|file| !file.0.starts_with("Package/"));
        for (id, object) in changed {
            match (&**id, &mut self.branch) {
                (IN_GIT, Some(branch)) => branch.push(object.as_str().unwrap()),
                (ON_THE_SEED, _) => self.rig.seeds[0].apply(&object.to_string()).await,
                _ => self.rig.hub.apply(&object.to_string()).await,
            }
        }
        for id in self.files.keys().filter(|id| !files.contains_key(*id)) {
            match (&**id, id.split_once('/').unwrap()) {
                (IN_GIT, _) => {}
                (ON_THE_SEED, (_, name)) => self.rig.seeds[0].delete("ConfigMap", name).await,
                (_, (kind, name)) => self.rig.hub.delete(kind, name).await,
            }
        }
        self.files = files.clone();
    }

    /// Waits until sower has stopped writing in a state that `is_goal`.
    pub(super) async fn arrive(
        &self,
        is_goal: &impl AsyncFn(&Rig, &Snapshot) -> Result<(), String>,
    ) -> Snapshot {
        eventually(async || {
            self.proxy.quiet(QUIET).await;
            let (busy_at, snapshot) = (self.proxy.busy_at(), Snapshot::take(&self.rig, self.clusters).await);
            is_goal(&self.rig, &snapshot).await?;
            // A status that was written meanwhile may have its event still to come.
            (self.proxy.busy_at() == busy_at).then_some(snapshot).ok_or("sower writes".to_owned())
        })
        .await
    }

    /// Goes through `states` under `fault`. Once that has stopped, sower must arrive, and then rest.
    pub(super) async fn run(
        &mut self,
        states: &[Files],
        fault: Fault,
        is_goal: &impl AsyncFn(&Rig, &Snapshot) -> Result<(), String>,
    ) -> Snapshot {
        self.doing = format!("{} under {fault:?}", self.doing);
        // Half the time, another replica is there to take over. An agent's way to the hub leads only to the first.
        let heir = match fault == Fault::Leases && self.agent.is_none() && self.random.bool() {
            true => Some(self.start_heir().await),
            false => None,
        };
        self.proxy.begin(fault);
        // Half the time, an agent is cut off as well. That is from before the change, or from the middle of its delivery.
        let cut_off = self.agent.as_ref().filter(|_| self.random.bool());
        let (flow, is_early) = (pick(&mut self.random, &[Flow::Cut, Flow::Frozen]), self.random.bool());
        cut_off.filter(|_| is_early).inspect(|agent| agent.set(flow));
        let is_cut_off = cut_off.is_some();
        for (place, files) in states.iter().enumerate() {
            // The next change finds sower at any point of its work on the last.
            sleep(Duration::from_millis(if place == 0 { 0 } else { self.random.u64(..400) })).await;
            self.change_to(files).await;
        }
        if let Some(agent) = self.agent.as_ref().filter(|_| is_cut_off) {
            sleep(Duration::from_millis(self.random.u64(..600))).await;
            agent.set(flow);
            sleep(Duration::from_millis(self.random.u64(..5000))).await;
            agent.set(Flow::Open);
            self.doing += ", with its agent cut off";
        }
        match fault {
            Fault::Leases => sleep(Duration::from_millis(self.random.u64(2500..LONGEST_FOR_LEASES))).await,
            Fault::KillAfter(_) | Fault::LoseAnswer(_) => tokio::select! {
                () = self.proxy.struck() => {}
                _ = self.arrive(is_goal) => {}
            },
            _ => drop(timeout(LONGEST_FAULT, self.proxy.quiet(2 * QUIET)).await),
        }
        let has_struck = self.proxy.end();
        if let Some(heir) = heir {
            self.rig.retire(&heir).await;
            let is_back = async || self.rig.owners().await.values().all(|owner| owner != HEIR);
            eventually(async || is_back().await.then_some(()).ok_or("a Seed names the heir")).await;
        }
        if has_struck && matches!(fault, Fault::KillAfter(_)) {
            self.rig.sower().signal(Signal::KILL).unwrap();
            self.rig.start(&[]).await;
            if let Some(agent) = &mut self.agent {
                agent.restart(&self.rig).await;
            }
        }
        self.strikes[fault.sort()] += usize::from(has_struck);
        let snapshot = self.arrive(is_goal).await;
        self.assert_no_write_follows().await;
        if has_struck && self.runs().is_multiple_of(10) {
            println!("{} has passed {} runs: {:?}", self.rig.ns, self.runs(), self.strikes);
        }
        snapshot
    }

    /// A replica that reaches the hub without the proxy.
    async fn start_heir(&mut self) -> Service {
        self.doing += ", beside another replica";
        let (mut command, log) = (self.rig.command(&[]), self.rig.folder.join("heir.log"));
        command
            .env("KUBECONFIG", self.rig.hub.cluster.kubeconfig_file(User::Sower))
            .env("SOWER_REPLICA_NAME", HEIR);
        Service::start(command, &log).await.unwrap()
    }

    pub(super) async fn assert_no_write_follows(&mut self) {
        let restarts = self.random.bool();
        self.check_no_write_follows(restarts).await.unwrap();
    }

    /// Has every actor look again in a new process if it `restarts`, and otherwise every seed in the same one.
    pub(super) async fn check_no_write_follows(&mut self, restarts: bool) -> Result<(), String> {
        self.rig.no_backlog().await;
        let earlier = self.proxy.take_writes();
        if restarts {
            self.rig.stop().await;
            self.rig.start(&[]).await;
            self.rig.all_passed().await;
        } else {
            let seeds = self.rig.hub.list("Seed").await.len();
            let due = self.rig.passes("seed").len() + seeds;
            // `--all` would annotate the Repository.
            let which = if self.branch.is_some() { "a" } else { "--all" };
            succeeded(self.rig.cli(&["requeue", which], "").await);
            eventually(async || (self.rig.passes("seed").len() >= due).then_some(()).ok_or("no pass yet"))
                .await;
        }
        self.proxy.quiet(RESTED).await;
        let [earlier, later] = [earlier, self.proxy.take_writes()].map(|all| {
            all.into_iter()
                .map(|it| it.what)
                .filter(|request| !request.contains("/inquiries"))
                .collect::<Vec<_>>()
        });
        self.deleted =
            earlier.iter().filter_map(|request| request.strip_prefix("DELETE ")).map(str::to_owned).collect();
        later.is_empty().then_some(()).ok_or_else(|| format!("{later:?} has followed {earlier:?}"))
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{} has failed after {} runs, at {}", self.rig.ns, self.runs(), self.doing);
            self.proxy.take_writes().iter().for_each(|write| eprintln!("  {}", write.what));
        }
    }
}
