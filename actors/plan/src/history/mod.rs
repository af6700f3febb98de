//! What has been released, and the way back to it.
//!
//! ```text
//! Package.status.releases      one entry for each change that is asked for; its actor writes it
//!   └─ a Secret                the values of its installs, for `undo --to`
//! Installation.status.history  one entry for each release of one seed, in the writes that its status has anyway
//! Seed.status.departures       the add-ons that have left
//! sower.dev/orders             on a Package or a Seed; the commands write it
//! ```

mod asked;
mod ending;
mod find;
pub mod on_seed;
mod timeline;

use jiff::Timestamp;
use sower_proto::{Ending, MicroTime, Outcome, Time, changes};

pub(crate) use self::{asked::Asking, ending::Standing};
pub use self::{
    asked::{Asked, Present},
    ending::{conclude, push},
    find::{Target, find, previous},
    timeline::{Event, Ran, Subject, ran_at, release_of, timeline},
};

/// As the hub stores it. Releases and orders often come within one second.
pub fn moment(now: Timestamp) -> MicroTime {
    MicroTime(Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now))
}

/// The hub stores whole seconds. Rounding down keeps what has just happened out of the future.
pub fn second(now: Timestamp) -> Time {
    Time(Timestamp::from_second(now.as_second()).unwrap_or(now))
}

/// Has `ending` say `outcome`. While that stays the same, so do its time and its cause, and nothing is written.
fn end(ending: &mut Ending, outcome: Outcome, cause: &str, now: Timestamp) {
    if ending.outcome != outcome {
        let ended_at = (!matches!(outcome, Outcome::Progressing | Outcome::Unused)).then(|| second(now));
        *ending = Ending { outcome, ended_at, cause: changes::shortened(cause) };
    }
}
