//! The one actor that peers see. Each such actor costs every peer a proxy.

use std::sync::Arc;

use anyhow::{Context, bail};
use ractor::{
    Actor, ActorCell, ActorId, ActorProcessingErr, ActorRef, Message, RpcReplyPort,
    message::{BoxedDowncastErr, SerializedMessage},
    pg,
};

use super::{MeshState, PATIENCE};

pub(super) const HEARTBEAT: &str = "heartbeat";
/// The last byte of an answer.
const ANSWERED: u8 = 1;

pub(super) struct Gateway(pub(super) Arc<MeshState>);

pub(super) struct Call {
    variant: String,
    payload: Vec<u8>,
    reply: Option<RpcReplyPort<Vec<u8>>>,
}

impl Message for Call {
    fn serializable() -> bool {
        true
    }

    /// It never fails, since ractor would drop the message uncounted.
    fn deserialize(message: SerializedMessage) -> Result<Self, BoxedDowncastErr> {
        Ok(match message {
            SerializedMessage::Call { variant, args, reply, .. } => {
                Self { variant, payload: args, reply: Some(reply) }
            }
            _ => Self { variant: String::new(), payload: Vec::new(), reply: None },
        })
    }
}

impl Actor for Gateway {
    type Msg = Call;
    type State = ();
    /// The name of this replica's Lease, which is that of its process group.
    type Arguments = String;

    async fn pre_start(&self, me: ActorRef<Call>, id: String) -> Result<(), ActorProcessingErr> {
        pg::join(id, vec![me.get_cell()]);
        Ok(())
    }

    async fn handle(&self, _: ActorRef<Call>, call: Call, (): &mut ()) -> Result<(), ActorProcessingErr> {
        let answer =
            self.0.answer(&call.variant, &call.payload).map(|answer| [answer, vec![ANSWERED]].concat());
        if let Some(reply) = call.reply {
            // The caller may have given up.
            let _ = reply.send(answer.unwrap_or_default());
        }
        Ok(())
    }
}

/// The proxy for the gateway of `peer`, on the newest connection to it.
pub(super) fn find(peer: &str) -> Option<ActorCell> {
    let connection = |actor: &ActorCell| match actor.get_id() {
        ActorId::Remote { node_id, .. } => Some(node_id),
        ActorId::Local(_) => None,
    };
    pg::get_members(&peer.to_owned())
        .into_iter()
        .filter(|actor| connection(actor).is_some())
        .max_by_key(connection)
}

pub(super) async fn call(peer: &str, variant: &str, args: Vec<u8>) -> anyhow::Result<Vec<u8>> {
    const APART: &str = "the mesh has no connection to it";
    let (reply, answer) = ractor::concurrency::oneshot();
    let call = SerializedMessage::Call {
        variant: variant.to_owned(),
        args,
        reply: (reply, PATIENCE).into(),
        metadata: None,
    };
    find(peer).and_then(|actor| actor.send_serialized(call).ok()).context(APART)?;
    let answer = tokio::time::timeout(PATIENCE, answer).await;
    let mut answer =
        answer.ok().with_context(|| format!("it did not answer within {PATIENCE:?}"))?.ok().context(APART)?;
    if answer.pop() != Some(ANSWERED) {
        bail!("it did not understand the message");
    }
    Ok(answer)
}
