//! Argo CD's hooks and sync waves, in the terms of Helm's hooks. No I/O.

use crate::{Manifest, hook, yaml};

pub(crate) const HOOK_ANNOTATION: &str = yaml::ARGO_HOOK_ANNOTATION;
/// The event of a hook that runs within its sync wave.
pub(crate) const SYNC: &str = "sync";
/// The event of a hook that runs once the release is healthy.
pub(crate) const POST_SYNC: &str = "post-sync";

/// An object that has Helm's annotation too is Helm's hook.
fn listed<'a>(manifest: &'a Manifest, key: &str) -> impl Iterator<Item = &'a str> {
    let list = manifest.annotation(key).filter(|_| manifest.annotation(yaml::HOOK_ANNOTATION).is_none());
    list.into_iter().flat_map(|list| list.split(',')).map(str::trim).filter(|item| !item.is_empty())
}

pub(crate) fn is_hook(manifest: &Manifest) -> bool {
    manifest.annotation(HOOK_ANNOTATION).is_some_and(|list| !list.trim().is_empty())
}

/// The events at which it runs. It is an error if it names one that Argo CD does not have.
pub(crate) fn events(manifest: &Manifest) -> Result<Vec<String>, String> {
    let mut events = Vec::new();
    for name in listed(manifest, HOOK_ANNOTATION) {
        events.extend_from_slice(match name {
            "PreSync" => &["pre-install", "pre-upgrade", "pre-rollback"],
            "Sync" => &[SYNC],
            "PostSync" => &[POST_SYNC],
            "PreDelete" => &["pre-delete"],
            "PostDelete" => &["post-delete"],
            "SyncFail" => &[SYNC_FAIL],
            "Skip" => return Ok(Vec::new()),
            _ => {
                let known = "PreSync, Sync, PostSync, SyncFail, PreDelete, PostDelete or Skip";
                return Err(format!("{}: {HOOK_ANNOTATION} must be {known}, not {name:?}", manifest.id()));
            }
        });
    }
    Ok(events.into_iter().map(str::to_owned).collect())
}

/// The event of a hook that runs once, when a release has failed.
pub(crate) const SYNC_FAIL: &str = "sync-fail";

pub(crate) fn is_skipped(manifest: &Manifest) -> bool {
    listed(manifest, HOOK_ANNOTATION).any(|name| name == "Skip")
}

pub(crate) fn is_post_sync(manifest: &Manifest) -> bool {
    listed(manifest, HOOK_ANNOTATION).any(|name| name == "PostSync")
}

pub(crate) fn delete_policies(manifest: &Manifest) -> impl Iterator<Item = String> {
    listed(manifest, "argocd.argoproj.io/hook-delete-policy").filter_map(|name| match name {
        "HookSucceeded" => Some(hook::ON_SUCCESS.to_owned()),
        "HookFailed" => Some(hook::ON_FAILURE.to_owned()),
        "BeforeHookCreation" => Some(hook::BEFORE_CREATION.to_owned()),
        _ => None,
    })
}

/// As for Argo CD, one that is no number is 0.
pub(crate) fn wave(manifest: &Manifest) -> i64 {
    manifest.annotation("argocd.argoproj.io/sync-wave").and_then(|wave| wave.trim().parse().ok()).unwrap_or(0)
}
