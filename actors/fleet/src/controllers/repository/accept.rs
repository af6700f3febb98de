//! Decides whether a Repository follows a commit: it must be signed if that is asked for, and continue the last.

use std::sync::Arc;

use sower_deliver::{
    Failure,
    git::{Head, Remote},
    off_thread,
};
use sower_proto::{
    Commit, ConditionReason, MetaExt, Repository, condition::Verdict, digest, names, short_commit, stalled,
    strict_version,
};

use super::{
    Repositories,
    folder::{Folder, SyncedKind},
    words,
};
use crate::credentials::SecretReader;

/// Whether the same commit may be accepted later, under the same spec and Secrets.
pub(super) fn may_pass(failure: &Failure) -> bool {
    failure.0.code().may_pass() && !failure.is(ConditionReason::VerificationFailed)
}

/// A commit that is followed.
pub(super) struct Accepted {
    pub(super) commit: Commit,
    /// It is empty without `sync`.
    pub(super) folder: Folder,
}

impl Repositories {
    /// Fetches `head` and checks it.
    pub(super) async fn accept(
        &self,
        repository: &Repository,
        remote: &Remote,
        head: &Head,
    ) -> Result<Arc<Accepted>, Failure> {
        let (spec, name) = (&repository.spec, repository.metadata.name());
        let signers = SecretReader::of(&self.hub).get(spec.verify.as_ref().map(|it| &it.secret_name)).await?;
        let permit = self.checkouts.fetches.acquire().await;
        let fetch = remote.fetch(head).await?;
        if let Some(signers) = signers {
            fetch.verify(&signers).await?;
        }
        let tree = Arc::new(fetch.tree().await.map_err(|failure| failure.about(&words(head)))?);
        if let Some(earlier) = repository.commit().filter(|earlier| *earlier != head.commit) {
            let id = &digest(&(earlier, &head.commit))[..10];
            let is_confirmed =
                names::annotation(&repository.metadata, names::CONFIRMED_ANNOTATION) == Some(id);
            let before = repository.status.as_ref().and_then(|status| status.reference.as_deref());
            let is_onward = match is_higher_version(before, head) {
                _ if is_confirmed => Ok(true),
                Some(is_higher) => Ok(is_higher),
                None => fetch.descends_from(earlier).await,
            };
            let (now, earlier, key) = (words(head), short_commit(earlier), names::CONFIRMED_ANNOTATION);
            let fix =
                format!("to follow it, run `kubectl annotate --overwrite repository {name} {key}={id}`");
            let unknown = |failure: Failure| {
                let message = format!("cannot tell whether {now} comes after {earlier}: {failure}; {fix}");
                Failure(Verdict::stalled(&failure.0.reason, message))
            };
            if !is_onward.map_err(unknown)? {
                let why = "as after a forced push or a deleted tag";
                return Err(Failure(stalled!(
                    ForcedPush,
                    "{now} does not come after {earlier}, {why}; {fix}"
                )));
            }
        }
        let commit = Commit { commit: head.commit.clone(), author: fetch.author().await? };
        drop(permit);
        let folder = match spec.sync.clone() {
            Some(sync) => {
                let (tree, kinds, name) = (tree.clone(), self.kinds().to_vec(), name.to_owned());
                let read = off_thread(move || Folder::read(&tree, &sync.path, &kinds, &name)).await;
                read.map_err(|why| {
                    Failure(stalled!(SyncFailed, "nothing of {} is applied: {why}", words(head)))
                })?
            }
            None => Folder::default(),
        };
        self.checkouts.put(name, &head.commit, tree);
        Ok(Accepted { commit, folder }.into())
    }

    pub(super) fn kinds(&self) -> &[SyncedKind] {
        self.kinds.get_or_init(|| self.hub.cache.kinds.iter().filter_map(SyncedKind::of).collect())
    }
}

/// `None` unless a range has moved from the tag `before` to another. Releases often lie on branches of their own.
fn is_higher_version(before: Option<&str>, head: &Head) -> Option<bool> {
    let before = before.filter(|before| *before != head.name)?.strip_prefix("refs/tags/")?;
    Some(strict_version(head.tag()?)?.cmp_precedence(&strict_version(before)?).is_ge())
}
