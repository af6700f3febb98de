//! How far a release has got, from its first hook to its removal or ejection.

use std::ops::Not;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::argo;

/// The life of a release, in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Phase {
    #[default]
    Before,
    Applying,
    After,
    Done,
    BeforeRemoval,
    Removing,
    AfterRemoval,
    Removed,
    /// From any other: its objects are being handed over.
    Ejecting,
    Ejected,
}

/// Where a release is. There is no lock in it: any pass goes on from here.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[allow(clippy::struct_excessive_bools, reason = "they are independent facts, and a stored format")]
pub(crate) struct Progress {
    pub(crate) phase: Phase,
    /// Whether an earlier release had been installed.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) upgrade: bool,
    /// Whether the gate has returned the seed to it.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) rollback: bool,
    /// Whether it began over what someone else had installed.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) adopts: bool,
    /// Whether the release before it was an install whose `post-install` hooks did not all succeed.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) owes_install: bool,
    /// Whether its test hooks or its `PostSync` hooks have yet to pass. They are the hooks of [`Phase::Done`].
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) untested: bool,
    /// How many of its `SyncFail` hooks have been started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) told_of_failure: Option<usize>,
    /// Tells the hook objects of this attempt from those of any other.
    pub(crate) attempt: String,
    /// How many hooks of this phase have succeeded.
    pub(crate) done: usize,
    /// When the last hook was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) started: Option<Timestamp>,
    /// Why the next one failed, and when.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) failed: Option<(String, Timestamp)>,
}

impl Progress {
    pub(crate) fn enter(&mut self, phase: Phase) {
        (self.phase, self.done, self.failed) = (phase, 0, None);
        self.owes_install &= phase < Phase::Done;
    }

    /// Whether the next release must make up for this one's `post-install` hooks.
    pub(crate) fn leaves_install_undone(&self) -> bool {
        self.owes_install || (self.phase == Phase::After && !self.upgrade)
    }

    /// Whether it has hooks left that no later release would run: those of an install, or those after an upgrade.
    pub(crate) fn must_go_on(&self) -> bool {
        let is_installing = self.phase == Phase::Before && !self.upgrade && self.started.is_some();
        (is_installing || self.phase == Phase::After) && self.failed.is_none()
    }

    /// Whether a hook for `event` runs in this phase.
    pub(crate) fn is_due(&self, event: &str) -> bool {
        match event {
            "post-install" if self.owes_install && self.phase == Phase::After => true,
            // helm still takes the older name. The release that a rollback returns to has passed its tests.
            "test" | "test-success" => self.event() == "test" && !self.rollback,
            argo::POST_SYNC => self.event() == "test",
            _ => event == self.event(),
        }
    }

    /// Whether this release, or one before it, has been applied in full.
    pub(crate) fn is_installed(&self) -> bool {
        self.upgrade || self.phase > Phase::Applying
    }

    /// Whether what it has begun to take over is still partly another's.
    pub(crate) fn is_adopting(&self) -> bool {
        self.adopts && self.phase <= Phase::Applying
    }

    /// The event whose hooks run in this phase.
    pub(crate) fn event(&self) -> &'static str {
        match (self.phase, self.upgrade) {
            (Phase::Before, false) => "pre-install",
            (Phase::Before, true) if self.rollback => "pre-rollback",
            (Phase::Before, true) => "pre-upgrade",
            (Phase::Applying, _) => argo::SYNC,
            (Phase::After, false) => "post-install",
            (Phase::After, true) if self.rollback => "post-rollback",
            (Phase::After, true) => "post-upgrade",
            (Phase::Done, _) if self.untested => "test",
            (Phase::BeforeRemoval, _) => "pre-delete",
            (Phase::AfterRemoval, _) => "post-delete",
            _ => "",
        }
    }
}
