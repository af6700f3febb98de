//! Changes under faults. Once those stop, the end state must be a clean run's, nothing that was wanted throughout
//! may have been deleted, and no write may follow.
//!
//! `SOWER_TEST_RUNS` asks for a kill and a lost answer at every write, for at least that many runs of the scenarios,
//! a quarter as many of them with the other faults, and for a tenth as many walks. `SOWER_TEST_SOURCE` keeps the scenarios
//! to one source.

mod lane;
mod outside;
mod sabotage;
mod scenario;
mod snapshot;
mod walk;

use std::sync::Mutex;

use fastrand::Rng;
use tokio::sync::Semaphore;

use self::{
    lane::Lane,
    scenario::{Cycle, Source},
};
use crate::rig::{Fault, Rig, pick, test_seed};

/// The watches that every source depends on.
const WATCHED: [&str; 7] =
    ["seeds", "packages", "packagerevisions", "installations", "secrets", "configmaps", "deployments"];
/// In a long run. A lane mostly waits, and this many keep two cores busy.
const LANES: usize = Source::ALL.len();

fn runs() -> Option<usize> {
    std::env::var("SOWER_TEST_RUNS").ok().map(|it| it.parse().unwrap())
}

fn sources() -> Vec<Source> {
    let Ok(name) = std::env::var("SOWER_TEST_SOURCE") else { return Source::ALL.into() };
    let named = Source::ALL.into_iter().find(|source| format!("{source:?}").eq_ignore_ascii_case(&name));
    vec![named.unwrap_or_else(|| panic!("SOWER_TEST_SOURCE must be one of {:?}", Source::ALL))]
}

/// One of that sort. A delay is for one of the `watched`.
fn fault(sort: usize, watched: &[&'static str], random: &mut Rng) -> Fault {
    let all = [
        Fault::KillAfter(random.usize(1..8)),
        Fault::LoseAnswer(random.usize(1..8)),
        Fault::DelayWatch(pick(random, watched)),
        Fault::ExpireWatches,
        Fault::Refuse,
        Fault::Leases,
    ];
    all[sort % Fault::SORTS]
}

/// Runs `work` in `count` lanes at once, and gives how often each sort of fault has struck. One lane that fails does
/// not stop the others.
fn in_lanes(rig: &Rig, count: usize, work: impl AsyncFn(usize, &mut Lane) + Sync) -> [usize; Fault::SORTS] {
    // A dozen hubs that start at once on two cores take too long to establish their CRDs.
    static STARTS: Semaphore = Semaphore::const_new(4);
    let strikes = Mutex::new([0; Fault::SORTS]);
    let lane = async |number: usize| {
        let turn = STARTS.acquire().await.unwrap();
        let mut lane = Lane::start(rig.beside().await, test_seed() * 100 + number as u64).await;
        drop(turn);
        work(number, &mut lane).await;
        strikes.lock().unwrap().iter_mut().zip(lane.strikes).for_each(|(sum, own)| *sum += own);
    };
    std::thread::scope(|scope| {
        for number in 0..count {
            let (lane, runtime) = (&lane, tokio::runtime::Builder::new_current_thread().enable_all().build());
            scope.spawn(move || runtime.unwrap().block_on(lane(number)));
        }
    });
    let strikes = strikes.into_inner().unwrap();
    println!(
        "runs with a kill, a lost answer, a delay, an expiry, refusals and faults on Leases: {strikes:?}"
    );
    strikes
}

#[tokio::test]
async fn install_upgrade_rollback_and_removal_by_each_source_end_as_a_clean_run_does() {
    let (rig, sources) = (Rig::idle().await, sources());
    let lanes = if runs().is_some() { LANES } else { sources.len() };
    let strikes = in_lanes(&rig, lanes, async |number, lane| {
        let source = sources[number % sources.len()];
        let cycle = Cycle::clean(source, lane).await;
        let Some(runs) = runs() else {
            cycle.run(lane, |step, random| fault(step + number, &["installations"], random)).await;
            return;
        };
        let watched = [&WATCHED, source.resources()].concat();
        let other = |_, random: &mut Rng| fault(random.usize(2..Fault::SORTS), &watched, random);
        // These come first, since they find the most.
        while lane.runs() * lanes < runs / 4 || lane.strikes[2..].contains(&0) {
            cycle.run(lane, other).await;
        }
        for at in [Fault::KillAfter, Fault::LoseAnswer] {
            let mut write = 1 + number / sources.len();
            while cycle.run(lane, |_, _| at(write)).await {
                write += lanes / sources.len();
            }
        }
        while lane.runs() * lanes < runs {
            cycle.run(lane, other).await;
        }
    });
    assert!(!strikes.contains(&0), "one sort of fault has never struck");
}

#[tokio::test]
async fn a_random_walk_of_changes_ends_as_a_fresh_install_does() {
    let (rig, (lanes, runs)) = (Rig::idle().await, runs().map_or((2, 2), |runs| (LANES, runs / 10)));
    let watched = [&WATCHED[..], &Source::ALL.map(Source::resources).concat()].concat();
    in_lanes(&rig, lanes, async |_, lane| {
        walk::begin(lane).await;
        while lane.runs() * lanes < runs {
            let fault = fault(lane.random.usize(..), &watched, &mut lane.random);
            walk::walk(lane, fault).await;
        }
    });
}
