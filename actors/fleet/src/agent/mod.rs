//! `sower agent`: an [executor](crate::executor) on its own seed. It dials the hub's listener, and does what is ordered there.
//!
//! ```text
//! root
//! └─ agent             dials, and serves one connection after the other
//!    ├─ watches on everything delivered
//!    └─ repair/NAME    while the hub is away: puts back what has drifted from one record
//! ```

mod dial;
mod identity;
mod repair;
mod serve;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use kube::Client;
use sower_deliver::render::Helm;
use sower_proto::agent::JoinFile;
use sower_runtime::{ActorType, Backoff, Cause, Family, Next, Pass, Runtime};

use self::{identity::Identity, repair::Repairing};
use crate::{
    protocol::{Repairs, greeting::Admission},
    renders::Renders,
};

const REDIAL: Backoff = Backoff { first: Duration::from_millis(100), most: Duration::from_secs(15) };
/// A spare takes over within so long.
const SPARE: Duration = Duration::from_secs(2);
/// A connection that has lasted so long was no failure.
const STEADY: Duration = Duration::from_secs(5);

/// How an agent is run.
pub struct AgentSettings {
    /// For its own cluster.
    pub client: Client,
    /// The seed's sower namespace.
    pub namespace: String,
    /// It is needed until the agent has joined.
    pub join: Option<JoinFile>,
    /// How charts are rendered.
    pub helm: Helm,
}

/// A handle on the running agent. That lives as long as its [`Runtime`].
#[derive(Clone)]
pub struct Agent {
    is_ready: Arc<AtomicBool>,
}

impl Agent {
    /// Reads or makes its identity on the seed, and begins to dial.
    pub async fn start(runtime: &Runtime, settings: AgentSettings) -> anyhow::Result<Self> {
        let AgentSettings { client, namespace, join, helm } = settings;
        let identity = Identity::load_or_make(&client, &namespace, join).await?;
        let (is_ready, family) = (Arc::<AtomicBool>::default(), Family::default());
        let seed = Arc::new(OwnSeed {
            name: identity.seed().to_owned(),
            client,
            namespace,
            renders: Arc::new(Renders::new(helm.clone())),
            helm,
            identity: identity.into(),
        });
        runtime
            .register_local(
                &family,
                Dialling { seed, instance: sower_deliver::random_hex(32)?, is_ready: is_ready.clone() },
            )
            .await?;
        family.wake("agent", &Cause::untraced("the agent started"));
        Ok(Self { is_ready })
    }

    /// Whether the hub has taken it, or would have. Until then it must not replace another.
    pub fn is_ready(&self) -> bool {
        self.is_ready.load(Ordering::Relaxed)
    }
}

/// What all of an agent's work needs.
struct OwnSeed {
    name: String,
    client: Client,
    namespace: String,
    renders: Arc<Renders>,
    helm: Helm,
    identity: tokio::sync::Mutex<Identity>,
}

impl OwnSeed {
    /// Stores what `change` makes of the identity, if that differs.
    async fn update(&self, change: impl FnOnce(&mut Identity)) -> anyhow::Result<()> {
        let mut known = self.identity.lock().await;
        // Another agent of this seed may have stored something meanwhile.
        known.refresh(&self.client, &self.namespace).await?;
        let mut changed = known.clone();
        change(&mut changed);
        if changed != *known {
            changed.store(&self.client, &self.namespace).await?;
            *known = changed;
        }
        Ok(())
    }
}

struct Dialling {
    seed: Arc<OwnSeed>,
    instance: String,
    is_ready: Arc<AtomicBool>,
}

#[derive(Default)]
struct State {
    failures: u32,
    /// Only while the hub is away.
    repairing: Option<Repairing>,
    /// The last line in the log.
    said: String,
}

impl State {
    fn say(&mut self, what: String) {
        if what != self.said {
            tracing::info!("{what}");
            self.said = what;
        }
    }
}

impl ActorType for Dialling {
    const NAME: &str = "agent";
    // A pass lasts as long as a connection.
    const IS_QUIET: bool = true;
    type State = State;

    async fn reconcile(&self, pass: &Pass, state: &mut State) -> anyhow::Result<Next> {
        tokio::select! {
            next = Box::pin(self.connect(pass, state)) => next,
            () = pass.scope().stopping() => Ok(Next::Stop),
        }
    }
}

impl Dialling {
    async fn connect(&self, pass: &Pass, state: &mut State) -> anyhow::Result<Next> {
        let seed = &self.seed;
        // Another agent of this seed may have been told something meanwhile.
        let refreshed = seed.identity.lock().await.refresh(&seed.client, &seed.namespace).await;
        refreshed.inspect_err(|_| state.repairing = None)?;
        state.failures = state.failures.saturating_add(1);
        let why = match dial::dial(seed, &self.instance).await {
            Ok((Admission::Accepted, stream)) => {
                state.repairing = None;
                self.is_ready.store(true, Ordering::Relaxed);
                state.say(format!("connected to the hub as Seed {}", seed.name));
                let (begun, ended) = (Instant::now(), serve::serve(seed, pass.scope(), stream).await);
                state.say(format!("the connection to the hub has ended: {ended:#}"));
                if begun.elapsed() > STEADY {
                    state.failures = 0;
                }
                return Ok(Next::After(REDIAL.delay(state.failures)));
            }
            Ok((Admission::Spare { fits }, _)) => {
                (state.repairing, state.failures) = (None, 0);
                self.is_ready.store(fits, Ordering::Relaxed);
                let next =
                    if fits { "waiting for it to end" } else { "this one does not speak the hub's protocol" };
                state.say(format!("another agent of this seed is connected; {next}"));
                return Ok(Next::After(SPARE));
            }
            Ok((Admission::Refused(why), _)) => {
                state.repairing = None;
                state.say(format!("refused, and doing nothing: {why}"));
                seed.update(|identity| identity.repairs = Repairs::Nothing).await?;
                return Ok(Next::After(REDIAL.delay(state.failures)));
            }
            Ok((Admission::Later(why), _)) => why,
            Ok((Admission::Relayed, _)) => "its replicas do not agree which serves this seed".to_owned(),
            Err(error) => format!("{error:#}"),
        };
        state.say(format!("the hub is away: {why}"));
        let repairs = seed.identity.lock().await.repairs.clone();
        if state.repairing.as_ref().is_none_or(|repairing| repairing.repairs != repairs) {
            state.repairing = None;
            match Repairing::start(seed, pass.scope(), repairs).await {
                Ok(repairing) => state.repairing = Some(repairing),
                Err(error) => tracing::warn!("cannot begin to repair: {error:#}"),
            }
        }
        Ok(Next::After(REDIAL.delay(state.failures)))
    }
}
