//! Answers a call from a replica, which may be this one.

use std::sync::{Arc, Weak};

use kube::core::GroupVersionKind;
use sower_proto::{
    Node, Tree,
    mesh::{self, Call, Reply, Request},
    push::{Event, ObjectName},
};
use sower_runtime::{ActorStats, Branch, Cause, Family, Pruning};

use crate::{executor::watches::LinkedSeeds, replica::LocalReplica};

type Inspector = dyn Fn(Pruning<'_>) -> Vec<Branch> + Send + Sync;

pub(crate) struct MeshServer {
    /// Weak, as its mesh holds this server.
    pub(crate) replica: Weak<LocalReplica>,
    pub(crate) seeds: Family,
    pub(crate) linked: Arc<LinkedSeeds>,
    /// Where its listener is bound, or empty.
    pub(crate) listener: String,
    pub(crate) inspector: Box<Inspector>,
}

impl MeshServer {
    /// Gives `None` for a call that is unknown or corrupt.
    pub(crate) fn answer(&self, version: &str, payload: &[u8]) -> Option<Vec<u8>> {
        let Call { traceparent, request } = mesh::decode(payload).filter(|_| version == mesh::VERSION)?;
        let (replica, seeds, cause) =
            (self.replica.upgrade()?, &self.seeds, |what: String| Cause::received(what, &traceparent));
        let reply = match request {
            Request::EnqueueAllSeeds { cause: what, is_urgent } => {
                seeds.enqueue_all(&if is_urgent { cause(what).urgent() } else { cause(what) });
                Reply::Woken(seeds.count() as u64)
            }
            Request::Requeue { seed } | Request::Pushed { seed, .. } if seeds.stats(&seed).is_none() => {
                Reply::Woken(0)
            }
            Request::Requeue { seed } => {
                seeds.wake(&seed, &cause("it was requeued".to_owned()).urgent());
                Reply::Woken(1)
            }
            Request::Pushed { seed, object: [group, kind, namespace, name] } => {
                let event = Event {
                    owner: None,
                    watched: ObjectName { namespace, name },
                    kind: GroupVersionKind::gvk(&group, "", &kind),
                };
                let cause = &cause(format!("an event was pushed on {seed}"));
                match self.linked.get(&seed) {
                    Some(watches) => watches.pushed(event, cause),
                    // A seed without a link loses nothing by this: a new link reads everything.
                    None => seeds.wake(&seed, cause),
                }
                Reply::Woken(1)
            }
            Request::Listener => Reply::Listener(self.listener.clone()),
            Request::Tree { key, each, all } => {
                let mut nodes = Vec::new();
                flatten(
                    (self.inspector)(Pruning { key: &key, each: each.into(), all: all.into() }),
                    0,
                    &mut nodes,
                );
                Reply::Tree(Tree {
                    version: env!("CARGO_PKG_VERSION").to_owned(),
                    shards: replica.membership.get().map_or(0, |membership| membership.shards() as u64),
                    dropped_messages: replica.mesh.get().map_or(0, |it| it.stats().dropped),
                    nodes,
                })
            }
        };
        Some(mesh::encode(&reply))
    }
}

fn flatten(branches: Vec<Branch>, depth: u64, nodes: &mut Vec<Node>) {
    for Branch { actor_type, count, actors } in branches.into_iter().filter(|branch| branch.count > 0) {
        nodes.push(Node { depth, name: actor_type.to_owned(), count: count as u64, ..Node::default() });
        for (key, ActorStats { passes, restarts, busy, .. }, below) in actors {
            nodes.push(Node { depth: depth + 1, name: key.to_string(), count: passes, restarts, busy });
            flatten(below, depth + 2, nodes);
        }
    }
}
