//! What replicas say to each other.
//!
//! bincode knows no field names, so a released version never changes: a new variant goes last, where an
//! older replica drops it as unknown, and any other change takes a new [`VERSION`].

use bincode::config;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::Tree;

/// Travels beside each call.
pub const VERSION: &str = "sower/1";
/// The most bytes that a message may have, or claim to.
const LARGEST: usize = 1 << 20;

/// A hint or a question.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    /// The W3C trace context, or empty.
    pub traceparent: String,
    /// What is asked.
    pub request: Request,
}

/// What a call asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    /// Wake every seed of this replica.
    EnqueueAllSeeds {
        /// For logs and traces.
        cause: String,
        /// Whether they should read everything again, and not wait out any backoff.
        is_urgent: bool,
    },
    /// Have one seed read everything again.
    Requeue {
        /// Its name.
        seed: String,
    },
    /// A seed has pushed an event to another replica, which has checked its certificate.
    Pushed {
        /// The Seed's name.
        seed: String,
        /// The group, kind, namespace and name of what has changed.
        object: [String; 4],
    },
    /// List the live actors.
    Tree {
        /// Only those whose key has this in it.
        key: String,
        /// The most of one type.
        each: u16,
        /// The most in all.
        all: u16,
    },
    /// Say where an agent's connection can be passed on to.
    Listener,
}

/// The answer to a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    /// So many seeds were woken. One that the replica does not serve is not.
    Woken(u64),
    /// The live actors.
    Tree(Tree),
    /// The address that its listener is bound to. Empty if it has none.
    Listener(String),
}

/// The bytes of a [`Call`] or a [`Reply`].
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    bincode::serde::encode_to_vec(message, config::standard()).unwrap_or_default()
}

/// Gives `None` unless `bytes` are exactly one message.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    // Without the limit, a corrupt length could abort the process on allocation.
    let (message, used) =
        bincode::serde::decode_from_slice(bytes, config::standard().with_limit::<LARGEST>()).ok()?;
    (used == bytes.len()).then_some(message)
}

#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use super::*;
    use crate::Node;

    /// Replicas of every version that speaks `sower/1` must agree on these.
    const VECTORS: &str = include_str!("../vectors/mesh-1.txt");

    fn vector(name: &str) -> Vec<u8> {
        let mut lines = VECTORS.lines().filter_map(|line| line.split_once(' '));
        hex::decode(lines.find(|line| line.0 == name).unwrap().1).unwrap()
    }

    fn check<T: Serialize + DeserializeOwned + PartialEq + Debug>(name: &str, message: T) {
        assert_eq!(hex::encode(encode(&message)), hex::encode(vector(name)), "{name}");
        assert_eq!(decode(&vector(name)), Some(message));
    }

    #[test]
    fn the_stored_vectors_read_and_write_as_they_did() {
        let call = |request| Call { traceparent: "00-t-s-01".into(), request };
        check("enqueue", call(Request::EnqueueAllSeeds { cause: "why".into(), is_urgent: true }));
        check("requeue", call(Request::Requeue { seed: "eu-1".into() }));
        let object = ["apps", "Deployment", "ns", "web"].map(str::to_owned);
        check("pushed", call(Request::Pushed { seed: "eu-1".into(), object }));
        check("tree", call(Request::Tree { key: "eu".into(), each: 10, all: 2000 }));
        check("listener", call(Request::Listener));
        check("address", Reply::Listener("0.0.0.0:8082".into()));
        check("woken", Reply::Woken(300));
        let node = Node { depth: 1, name: "eu-1".into(), count: 7, restarts: 2, busy: true };
        check(
            "actors",
            Reply::Tree(Tree { version: "0.1.0".into(), shards: 85, dropped_messages: 3, nodes: vec![node] }),
        );
    }

    #[test]
    fn what_is_cut_short_too_long_unknown_or_random_is_refused_without_a_panic() {
        let whole = vector("pushed");
        assert!((0..whole.len()).all(|end| decode::<Call>(&whole[..end]).is_none()));
        let huge = [&[0xfd][..], &[0xff; 7], &[0x7f]].concat();
        for bad in [[&whole[..], &[0]].concat(), vec![0, 99], huge.clone()] {
            assert_eq!(decode::<Call>(&bad), None);
        }
        assert_eq!(decode::<Reply>(&[&[1, 0, 0, 0], &huge[..]].concat()), None);
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let mut bytes = whole.clone();
            bytes[random.usize(..whole.len())] = random.u8(..);
            assert!(decode::<Call>(&bytes).is_none_or(|call| encode(&call).len() <= bytes.len()));
        }
    }
}
