//! The frames of an agent's connection: four bytes of length, and that much JSON. An empty one is a heartbeat.

use std::time::Duration;

use anyhow::{Context, ensure};
use governor::DefaultDirectRateLimiter;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::mpsc,
    time::timeout,
};

use super::{AgentCall, HubCall, Order, Reply, SeedCall, Whom};

/// The most bytes in one frame.
pub(crate) const FROM_AGENT: usize = 1 << 20;
pub(crate) const TO_AGENT: usize = 128 << 20;
/// Frames that may wait to be written.
pub(crate) const QUEUE: usize = 8;
/// A frame counts against a rate once, and once more for each such part.
const PART: usize = 4 << 10;
const HEARTBEAT: Duration = Duration::from_secs(10);
const SILENCE: Duration = Duration::from_secs(30);

pub(crate) trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

#[derive(Serialize, Deserialize)]
pub(crate) enum ToAgent {
    /// `request` is a [`Request`]. An agent that cannot read it fails that call alone.
    Call {
        call: u64,
        traceparent: String,
        request: Value,
    },
    Answer {
        question: u64,
        reply: Reply,
    },
    /// Nobody waits for the call any more, so its work must stop.
    Cancel {
        call: u64,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Agent(AgentCall),
    Seed(SeedCall),
    Deliver(Box<Order>),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum FromAgent {
    Ask { call: u64, question: u64, asked: HubCall },
    Return { call: u64, reply: Reply },
    Wake { whom: Whom, cause: String, traceparent: String },
}

pub(crate) fn frame(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = vec![0; 4];
    // Its maps have only text for keys, and a vector takes any write.
    let _ = serde_json::to_writer(&mut bytes, message);
    let length = u32::try_from(bytes.len() - 4).unwrap_or(u32::MAX);
    bytes[..4].copy_from_slice(&length.to_be_bytes());
    bytes
}

pub(crate) async fn write(to: &mut (impl AsyncWrite + Unpin), frame: &[u8]) -> anyhow::Result<()> {
    const STUCK: &str = "the other end does not read";
    for part in frame.chunks(16 * PART) {
        timeout(SILENCE, to.write_all(part)).await.context(STUCK)??;
    }
    Ok(timeout(SILENCE, to.flush()).await.context(STUCK)??)
}

/// Memory is taken only as the bytes arrive.
pub(crate) async fn read(from: &mut (impl AsyncRead + Unpin), largest: usize) -> anyhow::Result<Vec<u8>> {
    const SILENT: &str = "the other end has fallen silent";
    let length =
        timeout(SILENCE, from.read_u32()).await.context(SILENT)?.context("the other end has hung up")?;
    ensure!(length as usize <= largest, "a message has more than {} KiB", largest >> 10);
    let (mut rest, mut bytes) = (from.take(length.into()), Vec::new());
    while rest.limit() > 0 {
        let count = timeout(SILENCE, rest.read_buf(&mut bytes)).await.context(SILENT)??;
        ensure!(count > 0, "the other end has hung up");
    }
    Ok(bytes)
}

/// Writes what is `queued`, and gives each frame that arrives to `take`, no faster than `rate`. Gives why it has ended.
pub(crate) async fn exchange(
    stream: impl Stream,
    mut queued: mpsc::Receiver<Vec<u8>>,
    largest: usize,
    rate: Option<DefaultDirectRateLimiter>,
    mut take: impl FnMut(&[u8]) -> anyhow::Result<()>,
) -> anyhow::Error {
    let (mut from, mut to) = tokio::io::split(stream);
    let reading = async {
        loop {
            let bytes = read(&mut from, largest).await?;
            if let Some(rate) = &rate {
                rate.until_n_ready(u32::try_from(1 + bytes.len() / PART)?.try_into()?).await?;
            }
            if !bytes.is_empty() {
                take(&bytes)?;
            }
        }
    };
    let writing = async {
        loop {
            let next = timeout(HEARTBEAT, queued.recv()).await.unwrap_or_else(|_| Some(vec![0; 4]));
            write(&mut to, &next.context("it is no longer needed")?).await?;
        }
    };
    let Err(ended): anyhow::Result<std::convert::Infallible> = tokio::select! {
        ended = reading => ended,
        ended = writing => ended,
    };
    ended
}
