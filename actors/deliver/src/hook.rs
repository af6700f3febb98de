//! Helm's hooks, and Argo CD's.

use serde::{Deserialize, Serialize};

use crate::{
    Manifest, argo,
    inventory_entry::Entry,
    object::{JOB, POD},
    yaml::HOOK_ANNOTATION,
};

/// An object that is made at an event, and is not kept in repair.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Hook {
    /// Its `content` is that of its last run.
    pub(crate) entry: Entry,
    /// Such as `pre-install`.
    pub(crate) events: Vec<String>,
    /// Its `helm.sh/hook-delete-policy`.
    pub(crate) policies: Vec<String>,
}

pub(crate) const BEFORE_CREATION: &str = "before-hook-creation";
pub(crate) const ON_SUCCESS: &str = "hook-succeeded";
pub(crate) const ON_FAILURE: &str = "hook-failed";

impl Hook {
    pub(crate) fn new(entry: Entry, manifest: &Manifest) -> Self {
        let list = |key| {
            let items = manifest.annotation(key).into_iter().flat_map(|list| list.split(','));
            items.map(|item| item.trim().to_lowercase()).filter(|item| !item.is_empty()).collect::<Vec<_>>()
        };
        let (mut events, mut policies) = (list(HOOK_ANNOTATION), list("helm.sh/hook-delete-policy"));
        events.extend(argo::events(manifest).unwrap_or_default());
        policies.extend(argo::delete_policies(manifest));
        if policies.is_empty() {
            policies.push(BEFORE_CREATION.to_owned());
        }
        Self { entry, events, policies }
    }

    /// Whether it has anything to finish.
    pub(crate) fn runs(&self) -> bool {
        matches!(self.entry.id.kind.pair(), JOB | POD)
    }

    /// Whether what it has made outlasts an uninstall, as the volume claims do that it may unlock.
    pub(crate) fn may_hold_keys(&self) -> bool {
        let kind = &self.entry.id.kind;
        (kind.is_plain_data() || kind.is_custom()) && !self.has(ON_SUCCESS)
    }

    pub(crate) fn has(&self, policy: &str) -> bool {
        self.policies.iter().any(|own| own == policy)
    }
}

/// Helm's order: by weight, then by name. Equals keep the order of helm's output, which is by kind.
pub(crate) fn sort(hooks: &mut [Manifest]) {
    hooks.sort_by_cached_key(|hook| (weight(hook), hook.id().name));
}

pub(crate) fn weight(hook: &Manifest) -> i64 {
    match hook.annotation(HOOK_ANNOTATION) {
        Some(_) => {
            hook.annotation("helm.sh/hook-weight").and_then(|weight| weight.trim().parse().ok()).unwrap_or(0)
        }
        None => argo::wave(hook),
    }
}
