//! This process among the replicas: whom it serves, its Lease, and its calls to the others.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, ensure};
use futures::future::join_all;
use sower_deliver::connect;
use sower_proto::{
    ObjectMeta,
    mesh::{self, Call, Reply, Request},
    names,
    push::Event,
};
use sower_runtime::{Cause, Fence, Membership, Mesh, Peer};

#[derive(Default)]
pub(crate) struct LocalReplica {
    pub(crate) name: String,
    /// The name of its worker, which may be empty.
    pub(crate) worker: String,
    /// Closed while its Lease has run out.
    pub(crate) fence: Fence,
    /// Both are set before any actor is woken.
    pub(crate) membership: OnceLock<Membership>,
    pub(crate) mesh: OnceLock<Mesh>,
}

impl LocalReplica {
    /// Every client passes its writes through this, so that none is sent without the Lease.
    pub(crate) fn guard(&self) -> connect::Guard {
        let fence = self.fence.clone();
        Arc::new(move || {
            let fence = fence.clone();
            Box::pin(async move { fence.admit().await })
        })
    }

    /// Whether the Seed with this metadata is this worker's.
    pub(crate) fn serves(&self, seed: &ObjectMeta) -> bool {
        let label = seed.labels.as_ref().and_then(|labels| labels.get(names::WORKER_LABEL));
        label.map_or("", String::as_str) == self.worker
    }

    /// Whether this worker looks after what belongs to no seed.
    pub(crate) fn is_unnamed(&self) -> bool {
        self.worker.is_empty()
    }

    pub(crate) fn peers(&self) -> Vec<Peer> {
        self.membership.get().map(Membership::peers).unwrap_or_default()
    }

    pub(crate) fn owner(&self, worker: &str, seed: &str) -> Option<Peer> {
        self.membership.get()?.owner(worker, seed)
    }

    /// Asks `peer`, within the trace of `cause`.
    pub(crate) async fn call(&self, peer: &Peer, request: Request, cause: &Cause) -> anyhow::Result<Reply> {
        let call = mesh::encode(&Call { traceparent: cause.traceparent(), request });
        let reply =
            self.mesh.get().context("the mesh has not started")?.call(&peer.id, mesh::VERSION, call).await?;
        mesh::decode(&reply).context("its answer cannot be read")
    }

    /// Asks every replica of every worker at once.
    pub(crate) async fn call_all(
        &self,
        request: &Request,
        cause: &Cause,
    ) -> Vec<(Peer, anyhow::Result<Reply>)> {
        let each = self.peers().into_iter().map(|peer| async move {
            let reply = self.call(&peer, request.clone(), cause).await;
            (peer, reply)
        });
        join_all(each).await
    }

    /// Takes a pushed event to the replica that serves `seed`.
    pub(crate) async fn push(&self, seed: &str, Event { watched, kind, .. }: Event) -> anyhow::Result<()> {
        let owner = self.owner(&self.worker, seed).context("no replica has its shard")?;
        let object = [kind.group, kind.kind, watched.namespace, watched.name];
        let request = Request::Pushed { seed: seed.to_owned(), object };
        let reply =
            self.call(&owner, request, &Cause::observed(format!("an event was pushed on {seed}"))).await?;
        ensure!(reply == Reply::Woken(1), "{} does not serve it now", owner.name);
        Ok(())
    }
}
