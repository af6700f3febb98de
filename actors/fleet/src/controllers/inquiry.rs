//! The actor for an Inquiry: it asks the replicas over the mesh, or an agent, and writes down what they say.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::anyhow;
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use kube::Api;
use sower_deliver::{chunks, explain};
use sower_plan::EntryExt;
use sower_proto::{
    Inquiry, InquiryStatus, PreviewInquiry, ReplicaAnswer, Reported, Repository, RequeueInquiry, Seed,
    TreeInquiry,
    condition::{self, Verdict},
    mesh::{Reply, Request},
    names, ready, stalled,
};
use sower_runtime::{ActorType, Cause, Next, Pass, Peer};

use crate::{
    checkouts::Checkouts,
    controllers::package::behind::Behind,
    hub::{Hub, StatusUpdate, or_requeue},
    protocol::AgentApi,
    replica::LocalReplica,
    sessions::Sessions,
};

/// Whoever asked may have gone without deleting it.
const KEPT: Duration = Duration::from_mins(1);
/// How often a Package that is behind is looked at, and for how long.
const LOOK_EVERY: Duration = Duration::from_millis(100);
const WAITED_FOR: Duration = Duration::from_mins(10);
/// The Secrets of a preview are written just after it.
const TRIAL_WITHIN: Duration = Duration::from_secs(20);
/// The most actors in one answer, which keeps it well within the size of an object.
const ACTORS: usize = 2500;

pub(crate) struct Inquiries {
    pub(crate) hub: Arc<Hub>,
    pub(crate) replica: Arc<LocalReplica>,
    pub(crate) checkouts: Arc<Checkouts>,
    pub(crate) sessions: Arc<Sessions>,
}

impl ActorType for Inquiries {
    const NAME: &str = "inquiry";
    /// For a Repository: the Packages that are still waited for, once they are known.
    type State = Option<Vec<Behind>>;

    /// One for an agent is served by the replica that has its connection.
    fn shard_key(key: &str) -> &str {
        key.split_once('.').map_or(key, |(_, seed)| seed)
    }

    async fn reconcile(&self, pass: &Pass, behind: &mut Self::State) -> anyhow::Result<Next> {
        or_requeue(Box::pin(self.pass(pass.key(), behind)).await)
    }
}

impl Inquiries {
    async fn pass(&self, name: &str, behind: &mut Option<Vec<Behind>>) -> anyhow::Result<Next> {
        let (hub, now) = (&self.hub, Timestamp::now());
        let found = Api::<Inquiry>::namespaced(hub.client.clone(), &hub.namespace).get_opt(name).await;
        let found = found.map_err(|error| anyhow!("cannot read Inquiry {name}: {}", explain(&error)))?;
        let Some(inquiry) = found else { return Ok(Next::Stop) };
        if let Some(answered) = inquiry.conditions().first() {
            return match Duration::try_from(now.duration_until(answered.last_transition_time.0 + KEPT)) {
                Ok(left) => Ok(Next::After(left)),
                Err(_) => hub.delete::<Inquiry>(&inquiry.metadata).await.map(|()| Next::Stop),
            };
        }
        let cause = Cause::new(format!("Inquiry {name}"));
        let patience = if inquiry.spec.preview.is_some() { TRIAL_WITHIN } else { WAITED_FOR };
        let is_late =
            inquiry.metadata.creation_timestamp.as_ref().is_some_and(|made| made.0 + patience < now);
        let mut preview = None;
        let replies = match inquiry.spec.requeue.as_ref().and_then(|it| it.repository.as_ref()) {
            Some(name) if is_late => {
                Err(stalled!(NoAnswer, "the Packages of Repository {name} have not followed it"))
            }
            Some(name) if self.is_followed(name, behind).await? => Ok(Vec::new()),
            Some(_) => return Ok(Next::After(LOOK_EVERY)),
            None if let Some(asked) = &inquiry.spec.preview => match self.preview(name, asked).await? {
                Some(answer) => answer.map(|packed| preview = Some(packed)).map(|()| Vec::new()),
                None if is_late => Err(stalled!(SecretMissing, "the Secrets with its trial are missing")),
                None => return Ok(Next::After(LOOK_EVERY)),
            },
            None => self.ask(&inquiry, &cause).await?,
        };
        let replicas: Vec<_> = replies.iter().flatten().map(answer).collect();
        let silent = replicas
            .iter()
            .find_map(|answer| Some(format!("replica {}: {}", answer.name, answer.problem.as_ref()?)));
        let verdict = match (replies, silent) {
            (Err(refusal), _) => refusal,
            (_, Some(why)) => stalled!(NoAnswer, "{why}"),
            _ => ready!(Answered, "every replica that was asked has answered"),
        };
        let mut status = InquiryStatus { replicas, preview, ..InquiryStatus::default() };
        let generation = inquiry.metadata.generation;
        Inquiry::observe(&mut status, generation, condition::conditions(&verdict, &[], &[], generation, now));
        hub.write_status(StatusUpdate::to::<Inquiry>(&inquiry.metadata, None, status).without_event())
            .await?;
        Ok(Next::After(KEPT))
    }

    /// The agent's packed answer, or why there is none. `None` while the Inquiry's Secrets are still to be written.
    async fn preview(
        &self,
        name: &str,
        asked: &PreviewInquiry,
    ) -> anyhow::Result<Option<Result<String, Verdict>>> {
        let (hub, seed) = (&self.hub, Self::shard_key(name));
        if asked.trial.names(name).any(|chunk| hub.cache.secret(&chunk).is_none()) {
            return Ok(None);
        }
        let secrets = Api::namespaced(hub.client.clone(), &hub.namespace);
        let Ok(trial) = chunks::read(&secrets, &BTreeMap::new(), name, &asked.trial).await? else {
            return Ok(None);
        };
        Ok(Some(match self.sessions.get(seed) {
            Some(Ok(session)) => session
                .preview(BASE64_STANDARD.encode(trial))
                .await
                .map_err(|why| stalled!(NoAnswer, "{why}")),
            Some(Err(why)) => Err(why),
            None => Err(stalled!(Unreachable, "the agent of Seed {seed} is not connected")),
        }))
    }

    /// Whether each Package of `repository` has taken its commit, or says why not.
    async fn is_followed(&self, repository: &str, behind: &mut Option<Vec<Behind>>) -> anyhow::Result<bool> {
        let behind = match behind {
            Some(known) => known,
            None => behind.insert(Behind::find(&self.hub, &self.checkouts, repository).await?),
        };
        while let Some(last) = behind.last() {
            if !last.has_moved(&self.hub).await? {
                return Ok(false);
            }
            behind.pop();
        }
        Ok(true)
    }

    /// The inner error says why nobody can be asked.
    async fn ask(
        &self,
        inquiry: &Inquiry,
        cause: &Cause,
    ) -> anyhow::Result<Result<Vec<(Peer, anyhow::Result<Reply>)>, Verdict>> {
        let replica = &self.replica;
        let request = match (inquiry.spec.tree.clone(), inquiry.spec.requeue.clone()) {
            (Some(TreeInquiry { key, limit }), _) => {
                let all = (ACTORS / replica.peers().len().max(1)).try_into()?;
                Request::Tree { key, each: limit, all }
            }
            (_, Some(RequeueInquiry { seed: Some(seed), .. })) => {
                let Some(found) = self.hub.get::<Seed>(&seed).await? else {
                    return Ok(Err(stalled!(SeedMissing, "there is no Seed {seed}")));
                };
                let worker =
                    found.metadata().labels.as_ref().and_then(|labels| labels.get(names::WORKER_LABEL));
                let Some(owner) = replica.owner(worker.map_or("", String::as_str), &seed) else {
                    let why = format!("no replica serves Seed {seed}; start one for its worker");
                    return Ok(Err(stalled!(NoReplica, "{why}")));
                };
                let reply = match replica.call(&owner, Request::Requeue { seed }, cause).await {
                    Ok(Reply::Woken(0)) => {
                        Err(anyhow!("the seed's shard is just changing hands, which wakes it too"))
                    }
                    reply => reply,
                };
                return Ok(Ok(vec![(owner, reply)]));
            }
            _ => {
                let repositories = self.hub.view(|index| index.repositories.clone()).unwrap_or_default();
                for repository in repositories.values() {
                    self.hub.request_poll::<Repository>(repository.metadata()).await?;
                }
                Request::EnqueueAllSeeds { cause: "all seeds were requeued".to_owned(), is_urgent: true }
            }
        };
        Ok(Ok(replica.call_all(&request, cause).await))
    }
}

fn answer((peer, reply): &(Peer, anyhow::Result<Reply>)) -> ReplicaAnswer {
    let (name, worker, role) = (peer.name.clone(), peer.worker.clone(), format!("{:?}", peer.role));
    let mut answer = ReplicaAnswer { name, worker, role, ..ReplicaAnswer::default() };
    match reply {
        Ok(Reply::Woken(count)) => answer.woken = Some(*count),
        Ok(Reply::Tree(tree)) => answer.tree = Some(tree.clone()),
        Ok(Reply::Listener(_)) => {}
        Err(error) => answer.problem = Some(format!("{error:#}")),
    }
    answer
}
