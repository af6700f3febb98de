//! Supervision and coalescing, with time paused: a sleep ends only once every actor is idle.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::{ActorType, Cause, Crash, Family, Limiter, Next, Pass, Runtime, Supervised};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_hours(1);

#[derive(Clone)]
struct Seen {
    key: String,
    causes: String,
    at: Instant,
    /// Passes made with this actor's present state, this one included.
    with_state: u32,
}

/// Takes a second for each pass, then does what `script` says for the key and its number of passes.
#[derive(Clone)]
struct Scripted {
    script: fn(&str, usize) -> anyhow::Result<Next>,
    seen: Arc<Mutex<Vec<Seen>>>,
    crashes: Arc<Mutex<Vec<String>>>,
    /// Keys share it by their first letter.
    queue: Option<Limiter>,
}

impl Scripted {
    fn new(script: fn(&str, usize) -> anyhow::Result<Next>) -> Self {
        Self { script, seen: Arc::default(), crashes: Arc::default(), queue: None }
    }

    fn passes(&self, key: &str) -> Vec<Seen> {
        self.seen.lock().iter().filter(|seen| seen.key == key).cloned().collect()
    }

    fn pauses(&self, key: &str) -> Vec<Duration> {
        self.passes(key).windows(2).map(|pair| (pair[1].at - pair[0].at).saturating_sub(SECOND)).collect()
    }
}

impl ActorType for Scripted {
    const NAME: &str = "scripted";
    type State = u32;

    fn queue<'a>(&'a self, key: &'a str) -> Option<(&'a Limiter, &'a str)> {
        Some((self.queue.as_ref()?, &key[..1]))
    }

    async fn reconcile(&self, pass: &Pass, with_state: &mut u32) -> anyhow::Result<Next> {
        sleep(SECOND).await;
        *with_state += 1;
        let (key, causes) = (pass.key().to_owned(), pass.causes().to_string());
        self.seen.lock().push(Seen { key, causes, at: Instant::now(), with_state: *with_state });
        (self.script)(pass.key(), self.passes(pass.key()).len())
    }

    async fn keeps_crashing(&self, crash: &Crash) -> anyhow::Result<()> {
        self.crashes.lock().push(format!("{}: {}", crash.key, crash.message));
        Ok(())
    }
}

async fn start(actor_type: impl ActorType, keys: &[&str]) -> (Runtime, Family) {
    let (runtime, family) = (Runtime::start().await.unwrap(), Family::default());
    for key in keys {
        family.wake(key, &Cause::new("start"));
    }
    runtime.register(&family, actor_type).await.unwrap();
    (runtime, family)
}

#[tokio::test(start_paused = true)]
async fn ten_thousand_wake_ups_during_a_pass_cause_one_more() {
    let actors = Scripted::new(|_, _| Ok(Next::Idle));
    let (_runtime, family) = start(actors.clone(), &["a"]).await;
    sleep(SECOND / 2).await;
    for n in 0..10_000 {
        family.wake("a", &Cause::new(format!("e{n}")));
    }
    sleep(HOUR).await;
    let causes: Vec<_> = actors.passes("a").into_iter().map(|seen| seen.causes).collect();
    assert_eq!(causes, ["start", "e0; e1; e2; e3; e4; e5; e6; e7; and 9992 more"]);
}

#[tokio::test(start_paused = true)]
async fn queued_actors_start_fairly_and_one_that_fails_gives_its_permit_back() {
    let script = |key: &str, _| match key {
        "a0" => anyhow::bail!("no"),
        "a1" => panic!("boom"),
        _ => Ok(Next::Stop),
    };
    let actors = Scripted { queue: Some(Limiter::new(1, 1)), ..Scripted::new(script) };
    let (_runtime, family) = start(actors.clone(), &[]).await;
    let keys: Vec<_> = (0..20).map(|n| format!("a{n}")).chain(["b".to_owned()]).collect();
    for key in &keys {
        family.wake(key, &Cause::new("start"));
    }
    sleep(SECOND / 2).await;
    assert_eq!(family.count(), 1);
    sleep(SECOND * 3).await;
    assert_eq!(actors.passes("b").len(), 1, "it does not wait for all the others");
    sleep(HOUR).await;
    assert!(keys[2..].iter().all(|key| actors.passes(key).len() == 1));
}

#[tokio::test(start_paused = true)]
async fn an_actor_that_stops_for_a_while_is_gone_meanwhile_and_starts_afresh() {
    let actors = Scripted::new(|_, n| Ok(if n == 1 { Next::StopFor(HOUR) } else { Next::Idle }));
    let (_runtime, family) = start(actors.clone(), &["a"]).await;
    sleep(HOUR / 2).await;
    assert_eq!(family.count(), 0);
    sleep(HOUR).await;
    assert_eq!((actors.pauses("a"), actors.passes("a")[1].with_state), (vec![HOUR], 1));
}

#[tokio::test(start_paused = true)]
async fn enqueue_all_reaches_every_child_once() {
    let actors = Scripted::new(|_, _| Ok(Next::Idle));
    let (_runtime, family) = start(actors.clone(), &["a", "b"]).await;
    sleep(HOUR).await;
    family.enqueue_all(&Cause::new("x"));
    family.enqueue_all(&Cause::new("y"));
    sleep(HOUR).await;
    for key in ["a", "b"] {
        let causes: Vec<_> = actors.passes(key).into_iter().map(|seen| seen.causes).collect();
        assert_eq!(causes, ["start", "x; y"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_panic_restarts_that_child_alone_with_growing_backoff_and_is_reported() {
    let actors = Scripted::new(|key, n| if key == "bad" && n <= 4 { panic!("boom") } else { Ok(Next::Idle) });
    let (_runtime, family) = start(actors.clone(), &["bad", "good"]).await;
    sleep(HOUR).await;
    family.wake("good", &Cause::new("again"));
    sleep(HOUR).await;

    assert!(actors.passes("bad").iter().all(|seen| seen.with_state == 1));
    assert!(actors.pauses("bad").is_sorted_by(|a, b| a < b));
    assert_eq!(*actors.crashes.lock(), ["bad: boom", "bad: boom"]);
    assert_eq!(family.stats("bad").map(|stats| (stats.passes, stats.restarts)), Some((5, 4)));
    assert_eq!(actors.passes("good").last().unwrap().with_state, 2);
}

#[tokio::test(start_paused = true)]
async fn an_error_is_retried_with_backoff_and_keeps_the_state() {
    let actors = Scripted::new(|_, n| if n < 4 { anyhow::bail!("no") } else { Ok(Next::Idle) });
    let _running = start(actors.clone(), &["a"]).await;
    sleep(HOUR).await;
    assert_eq!(actors.passes("a").last().unwrap().with_state, 4);
    assert!(actors.pauses("a").is_sorted_by(|a, b| a < b));
}

#[tokio::test(start_paused = true)]
async fn requeue_after_fires_once_and_a_later_pass_cancels_it() {
    let actors = Scripted::new(|_, n| Ok(if n == 1 { Next::After(SECOND * 60) } else { Next::Idle }));
    let (_runtime, family) = start(actors.clone(), &["waits", "woken"]).await;
    sleep(SECOND * 11).await;
    family.wake("woken", &Cause::new("early"));
    sleep(HOUR).await;
    assert_eq!(actors.pauses("waits"), [SECOND * 60]);
    assert_eq!(actors.pauses("woken"), [SECOND * 10]);
}

#[tokio::test(start_paused = true)]
async fn an_actor_that_stops_is_forgotten_and_loses_no_wake_up() {
    let actors = Scripted::new(|_, _| Ok(Next::Stop));
    let (_runtime, family) = start(actors.clone(), &["a"]).await;
    sleep(SECOND / 2).await;
    family.wake("a", &Cause::new("during the last pass"));
    sleep(HOUR).await;
    assert_eq!(family.stats("a"), None);
    family.wake("a", &Cause::new("later"));
    sleep(HOUR).await;
    assert_eq!(actors.passes("a").iter().map(|seen| seen.with_state).collect::<Vec<_>>(), [1, 1, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_drain_finishes_the_pass_in_flight_and_begins_no_other() {
    let actors = Scripted::new(|_, _| Ok(Next::Idle));
    let (runtime, family) = start(actors.clone(), &["a"]).await;
    sleep(SECOND / 2).await;
    family.wake("a", &Cause::new("too late"));
    assert!(runtime.drain(HOUR).await);
    sleep(HOUR).await;
    assert_eq!(actors.passes("a").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_drain_ends_a_pass_that_outlasts_the_deadline() {
    let actors = Scripted::new(|_, _| Ok(Next::Idle));
    let (runtime, _) = start(actors.clone(), &["a"]).await;
    sleep(SECOND / 4).await;
    assert!(!runtime.drain(SECOND / 4).await);
    sleep(HOUR).await;
    assert!(actors.passes("a").is_empty());
}

/// Runs a family of its own, and panics on its second pass.
struct Nesting(Scripted);

impl ActorType for Nesting {
    const NAME: &str = "nesting";
    type State = Option<Supervised>;

    async fn reconcile(&self, pass: &Pass, inner: &mut Self::State) -> anyhow::Result<Next> {
        assert!(inner.is_none(), "second pass");
        let family = Family::default();
        family.wake(if pass.causes().to_string() == "start" { "first" } else { "second" }, &Cause::new(""));
        *inner = Some(pass.scope().spawn(&family, self.0.clone()).await?);
        Ok(Next::Idle)
    }
}

#[tokio::test(start_paused = true)]
async fn a_restart_ends_the_actors_below() {
    let inner = Scripted::new(|_, _| Ok(Next::After(SECOND * 60)));
    let (_runtime, family) = start(Nesting(inner.clone()), &["outer"]).await;
    sleep(SECOND * 10).await;
    family.wake("outer", &Cause::new("panic now"));
    sleep(HOUR).await;
    assert_eq!(inner.passes("first").len(), 1);
    assert!(inner.passes("second").len() > 10);
}
