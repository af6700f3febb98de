//! What replicas ask of each other, and the actor that keeps the certificate by which they are known.

mod answer;
mod credentials;

use anyhow::{Context, ensure};
use futures::future::join_all;
use sower_proto::{
    mesh::{self, Call, Reply, Request},
    push::Event,
};
use sower_runtime::{Cause, Peer};

pub(crate) use self::{
    answer::answer,
    credentials::{AUTHORITY, Credentials},
};
use crate::Shared;

/// Asks `peer`, within the trace of `cause`.
pub(crate) async fn call(
    shared: &Shared,
    peer: &Peer,
    request: Request,
    cause: &Cause,
) -> anyhow::Result<Reply> {
    let call = mesh::encode(&Call { traceparent: cause.traceparent(), request });
    let reply =
        shared.mesh.get().context("the mesh has not started")?.call(&peer.id, mesh::VERSION, call).await?;
    mesh::decode(&reply).context("its answer cannot be read")
}

/// Asks every replica of every worker at once.
pub(crate) async fn call_all(
    shared: &Shared,
    request: &Request,
    cause: &Cause,
) -> Vec<(Peer, anyhow::Result<Reply>)> {
    let each = shared.peers().into_iter().map(|peer| async move {
        let reply = call(shared, &peer, request.clone(), cause).await;
        (peer, reply)
    });
    join_all(each).await
}

/// Takes a pushed event to the replica that serves `seed`.
pub(crate) async fn push(
    shared: &Shared,
    seed: &str,
    Event { watched, kind, .. }: Event,
) -> anyhow::Result<()> {
    let owner = shared.owner(&shared.settings.worker_name, seed).context("no replica has its shard")?;
    let request = Request::Pushed {
        seed: seed.to_owned(),
        object: [kind.group, kind.kind, watched.namespace, watched.name],
    };
    let reply =
        call(shared, &owner, request, &Cause::observed(format!("an event was pushed on {seed}"))).await?;
    ensure!(reply == Reply::Woken(1), "{} does not serve it now", owner.name);
    Ok(())
}
