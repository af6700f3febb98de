//! Takes an agent's connection: finds out whose it is, and hands it to that seed's actor, here or on another replica.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, bail};
use hmac::Mac;
use jiff::Timestamp;
use rustls::server::ParsedCertificate;
use sower_plan::summary;
use sower_proto::{
    Seed,
    agent::{hash, secret_name},
    mesh::{Reply, Request},
    push::Identity,
    stalled,
};
use sower_runtime::{Cause, Family, Limiter, Peer};
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::server::TlsStream;

use super::{
    endpoint::Endpoint,
    enrolment::{self, Shown},
    request::TIMEOUT,
};
use crate::{
    hub::Hub,
    protocol::{
        AgentApi,
        greeting::{self, Admission, Credentials, Hello, PROTOCOL, Welcome},
        wire,
    },
    replica::LocalReplica,
    sessions::{Session, Sessions},
};

/// How often a connection is checked against the hub's cache.
const CHECK_EVERY: Duration = Duration::from_secs(2);
/// How long an agent has to show that it reaches the Seed's cluster, when a second one would take its place.
const PROBE: Duration = Duration::from_secs(3);

type Stream = Box<TlsStream<TcpStream>>;

pub(super) struct Agents {
    pub(super) hub: Arc<Hub>,
    pub(super) replica: Arc<LocalReplica>,
    pub(super) endpoint: Arc<Endpoint>,
    pub(super) sessions: Arc<Sessions>,
    pub(super) seeds: Family,
    /// Limits the reads of the hub that strangers can bring about, per Seed.
    pub(super) enrolments: Limiter,
}

/// An agent that the hub knows.
pub(super) struct Known {
    pub(super) hello: Hello,
    credentials: Option<Credentials>,
    /// That of its Secret on the hub.
    version: Option<String>,
    /// Then its connection is ended, so that it comes back for a new certificate.
    renew_at: Timestamp,
}

impl Agents {
    /// Whether this replica could take any now.
    pub(super) fn are_taken(&self) -> bool {
        self.replica.fence.is_open() && self.hub.cache.snapshot().is_some()
    }

    /// Finds out who has said `hello`. A stranger is told so.
    pub(super) async fn greet(&self, stream: &mut Stream, hello: Box<Hello>) -> Option<Known> {
        let admission = match self.identify(stream, *hello).await {
            Ok(Some(known)) => return Some(known),
            // One answer for all, so that nobody learns which Seeds there are.
            Ok(None) => Admission::Refused(
                "the hub does not know this agent: its Seed is gone, or its token was used or has expired; \
                 `sower seed add NAME --agent` makes a new one"
                    .to_owned(),
            ),
            Err(error) => {
                tracing::debug!("cannot take an agent: {error:#}");
                Admission::Later("the hub cannot check this agent now".to_owned())
            }
        };
        welcome(stream, admission, None).await.ok().and(None)
    }

    async fn identify(&self, stream: &Stream, hello: Hello) -> anyhow::Result<Option<Known>> {
        let (tls, connection) =
            (self.endpoint.tls.lock().clone().context("there is no authority")?, stream.get_ref().1);
        let chain = connection.peer_certificates().unwrap_or_default();
        let certificate = chain.first().context("it has no certificate")?;
        let (key, identity) = (
            ParsedCertificate::try_from(certificate)?.subject_public_key_info(),
            Identity::read(certificate),
        );
        let identity = identity.map_err(anyhow::Error::msg)?;
        let has_seed =
            self.hub.view(|index| index.secrets.is_some().then(|| index.seeds.contains_key(&hello.seed)));
        if !has_seed.flatten().context("the hub has not been read")? {
            return Ok(None);
        }
        let was_certified =
            identity.common_name == hello.seed && tls.verify_at(chain, *identity.valid.end()).is_ok();
        let shown = Shown { key: hash(&key), token: hello.token.as_deref(), was_certified };
        let permit = self.enrolments.acquire(&hello.seed).await;
        let Some(enrolled) = enrolment::enrol(&self.hub, &hello.seed, &shown).await? else { return Ok(None) };
        drop(permit);

        let (lifetime, now) = (self.endpoint.listen.certificate_lifetime, Timestamp::now());
        let renew_at =
            identity.valid.end().checked_sub(lifetime / 3).ok().filter(|at| was_certified && now < *at);
        let certificate = renew_at
            .is_none()
            .then(|| tls.authority.certify(&hello.seed, &hello.request, &key))
            .transpose()?;
        let credentials = Credentials {
            proof: hex::encode(greeting::proof(connection, &enrolled.proof)?.finalize().into_bytes()),
            secret: enrolled.proof,
            authority: hash(&tls.authority.certificate),
            certificate,
        };
        let renew_at = renew_at.unwrap_or(now + lifetime * 2 / 3);
        Ok(Some(Known { hello, credentials: Some(credentials), version: enrolled.version, renew_at }))
    }

    /// Returns when the connection has ended.
    pub(super) async fn serve(&self, mut stream: Stream, mut known: Box<Known>) {
        let credentials = known.credentials.take();
        let seed = &known.hello.seed;
        let served = async {
            let (admission, owner) = Box::pin(self.admit(&known.hello)).await;
            let is_accepted = matches!(admission, Admission::Accepted);
            welcome(&mut stream, admission, credentials).await?;
            match owner {
                Some(mut owner) => {
                    Ok(tokio::io::copy_bidirectional(&mut stream, &mut owner).await.map(drop)?)
                }
                None if is_accepted => Err(self.carry(stream, &known).await),
                None => Ok(()),
            }
        };
        if let Err(error) = served.await {
            tracing::debug!(seed, "an agent's connection has ended: {error:#}");
        }
    }

    /// With a connection to the seed's replica, if that is another.
    async fn admit(&self, hello: &Hello) -> (Admission, Option<TcpStream>) {
        let (name, later) = (&hello.seed, |why: &str| (Admission::Later(why.to_owned()), None));
        let Some(Some(seed)) = self.hub.view(|index| index.seed(name).cloned()) else {
            return later("the hub cannot read its Seed");
        };
        if let Some(why) = refusal(&seed, hello) {
            return (Admission::Refused(why), None);
        }
        if !self.replica.serves(&seed.metadata) {
            return later(
                "another worker serves its Seed; give the agent the address of that one's listener",
            );
        }
        match self.replica.owner(&self.replica.worker, name).filter(|_| self.replica.fence.is_open()) {
            Some(owner) if owner.name == self.replica.name => {}
            Some(owner) => {
                return match self.reach(&owner).await {
                    Ok(owner) => (Admission::Relayed, Some(owner)),
                    Err(_) => later("the replica that serves its Seed cannot be reached"),
                };
            }
            None => return later("no replica serves its Seed now"),
        }
        let present = self.sessions.get(name).and_then(Result::ok).filter(|it| it.instance != hello.instance);
        let is_taken = match present {
            Some(present) => {
                let found = timeout(PROBE, present.probe(None)).await;
                matches!(found, Ok(Ok(facts)) if seed.cluster_id().is_none_or(|id| id == facts.id))
            }
            None => false,
        };
        if is_taken {
            return (Admission::Spare { fits: hello.protocol == PROTOCOL }, None);
        }
        if hello.protocol != PROTOCOL {
            let (theirs, fix) = (hello.protocol, "run the same version of sower on both");
            let why = format!("the agent speaks protocol {theirs}, and the hub {PROTOCOL}; {fix}");
            self.sessions.put(name, Err(stalled!(AgentMismatch, "{why}")));
            self.seeds.wake(name, &Cause::observed(format!("the agent of {name} does not fit")));
            return later(&why);
        }
        (Admission::Accepted, None)
    }

    async fn reach(&self, owner: &Peer) -> anyhow::Result<TcpStream> {
        let Reply::Listener(address) =
            self.replica.call(owner, Request::Listener, &Cause::untraced("an agent has connected")).await?
        else {
            bail!("it has no listener")
        };
        let address: SocketAddr = address.parse()?;
        let address = match owner.address.rsplit_once(':').filter(|_| address.ip().is_unspecified()) {
            Some((host, _)) => format!("{host}:{}", address.port()),
            None => address.to_string(),
        };
        let stream = timeout(TIMEOUT, TcpStream::connect(address)).await??;
        stream.set_nodelay(true)?;
        Ok(stream)
    }

    /// Gives why the connection has ended.
    async fn carry(&self, stream: Stream, known: &Known) -> anyhow::Error {
        let Hello { seed, version, instance, .. } = &known.hello;
        let (session, carry) =
            Session::new(version.clone(), instance.clone(), self.replica.fence.clone(), stream);
        self.sessions.put(seed, Ok(session));
        self.seeds.wake(seed, &Cause::observed(format!("the agent of {seed} has connected")));
        let lapse = async {
            loop {
                tokio::time::sleep(CHECK_EVERY).await;
                if !self.still_holds(known) {
                    return anyhow::anyhow!("it must be checked anew");
                }
            }
        };
        let ended = tokio::select! {
            ended = carry => ended,
            ended = lapse => ended,
        };
        self.sessions.forget_ended(seed);
        self.seeds.wake(seed, &Cause::observed(format!("the agent of {seed} has gone")));
        ended
    }

    fn still_holds(&self, Known { hello, version, renew_at, .. }: &Known) -> bool {
        let (replica, secret) = (&self.replica, self.hub.cache.secret(&secret_name(&hello.seed)));
        let is_ours = |seed: &Arc<Seed>| replica.serves(&seed.metadata) && refusal(seed, hello).is_none();
        Timestamp::now() < *renew_at
            && secret.is_some_and(|secret| secret.resource_version == *version)
            && self.hub.view(|index| index.seed(&hello.seed).is_some_and(is_ours)) == Some(true)
            && replica.fence.is_open()
            && replica.owner(&replica.worker, &hello.seed).is_some_and(|owner| owner.name == replica.name)
    }
}

/// Reads an agent's greeting.
pub(super) async fn hello(stream: &mut Stream) -> Option<Box<Hello>> {
    serde_json::from_slice(&timeout(TIMEOUT, wire::read(stream, greeting::LARGEST)).await.ok()?.ok()?).ok()
}

/// Why an agent that is known may do nothing for `seed`.
fn refusal(seed: &Seed, hello: &Hello) -> Option<String> {
    if seed.spec.agent.is_none() || summary::no_cluster(seed).is_some() {
        return Some(
            "its Seed is reached in another way; for the agent, it must have `agent: {}` alone".to_owned(),
        );
    }
    let namespace = &seed.spec.namespace;
    (hello.namespace != *namespace)
        .then(|| format!("its Seed has the namespace {namespace}; run the agent with that --namespace"))
}

async fn welcome(
    stream: &mut Stream,
    admission: Admission,
    credentials: Option<Credentials>,
) -> anyhow::Result<()> {
    timeout(TIMEOUT, wire::write(stream, &wire::frame(&Welcome { admission, credentials }))).await?
}
