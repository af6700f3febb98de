//! What to do with one object. No I/O.

use kube::api::DynamicObject;
use sower_proto::{names, stalled};

use crate::{
    Failure, Manifest, ObjectId, Observed,
    health::Health,
    inventory_entry::Entry,
    object::{CRD, JOB, MANAGER_PREFIX, NAMESPACE, VOLUME, asks_to_be_kept, may_be_deleted},
    observed::Claim,
};

/// What a wanted object needs.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum WriteAction {
    Nothing,
    Create,
    Update,
    /// A Namespace that someone else made: add to it, take nothing over, never delete it.
    Borrow,
    /// Someone else's CRD in the place of one of `crds/`: only look at it.
    Leave,
}

/// Decides for an object that the release has. It is an error if the live object is someone else's.
/// `agrees` says whether another Installation, named by its manager, wants the same change.
pub(super) fn write_action(
    entry: &Entry,
    live: Option<&Observed>,
    manager: &str,
    agrees: impl Fn(&str) -> bool,
) -> Result<WriteAction, Failure> {
    if entry.once {
        return Ok(if live.is_none() && entry.fields.is_none() {
            WriteAction::Create
        } else {
            WriteAction::Nothing
        });
    }
    let Some(live) = live else { return Ok(WriteAction::Create) };
    let same_content = live.content == entry.content;
    let claim = live.claim(manager);
    let is_intact = |claim: &Claim| {
        [&entry.fields, &entry.memory.accepted].iter().any(|known| known.as_ref() == Some(&claim.fields))
            && (live.has_replicas_of(claim) || !entry.replicas)
    };
    if same_content && claim.is_some_and(is_intact) && !live.is_overwritten {
        return Ok(WriteAction::Nothing);
    }
    let holders = || live.others(manager).filter(|other| other.holds_content);
    let may_leave =
        entry.yields && !entry.adopting && claim.is_none() && entry.uid.as_ref() != Some(&live.uid);
    if let Some(rival) = holders().find(|other| !same_content && !agrees(&other.manager)) {
        if may_leave {
            return Ok(WriteAction::Leave);
        }
        return Err(conflict(&entry.id, manager, &rival.manager));
    }
    // An edit can strip our claim, and `kubectl replace --force` the UID too; then the digest is left.
    let ours =
        claim.is_some() || entry.uid.as_ref() == Some(&live.uid) || (same_content && entry.uid.is_some());
    match (ours, entry.id.kind.pair()) {
        (true, _) if live.terminating => Ok(WriteAction::Nothing),
        (true, _) => Ok(WriteAction::Update),
        (false, NAMESPACE) => Ok(WriteAction::Borrow),
        (false, _) if live.is_left_behind() || holders().next().is_some() => Ok(WriteAction::Update),
        (false, _) if may_leave => Ok(WriteAction::Leave),
        (false, _) => Err(Failure(stalled!(
            ObjectExists,
            "{} exists and sower did not make it; to take it over, set adopt in the Package",
            entry.id
        ))),
    }
}

/// How a Job that deletes itself ended, now that it is gone. `None` means that it must be made again.
/// `last` is what a watch showed of it as it went.
pub(super) fn expired(entry: &Entry, last: Option<&Observed>) -> Option<Health> {
    match (&entry.failed, last.filter(|last| Some(&last.uid) == entry.uid.as_ref())) {
        _ if !entry.expires || entry.fields.is_none() => None,
        (Some(why), _) => Some(Health::Failed(why.clone())),
        (None, Some(last)) => last.has_ended.then(|| last.health.clone()),
        // It had no TTL yet, so someone has deleted it.
        (None, None) if entry.awaited => None,
        (None, None) => Some(Health::Healthy),
    }
}

/// Whether an object may be deleted and made anew because a field of it cannot change.
pub(super) fn may_recreate(entry: &Entry, manifest: &Manifest, live: &DynamicObject, manager: &str) -> bool {
    let annotation = |key: &str| names::annotation(&live.metadata, key);
    let asked = manifest.annotation("sower.dev/recreate").or(annotation("sower.dev/recreate"));
    let shared = Observed::new(&entry.id.kind, live).others(manager).any(|other| other.holds_content);
    let has_data =
        entry.id.kind.holds_data() && !may_be_deleted(|key| manifest.annotation(key).or(annotation(key)));
    let kept = has_data || entry.keep || entry.borrowed || asks_to_be_kept(annotation);
    (matches!(asked, Some("true" | "")) || entry.id.kind.pair() == JOB) && !shared && !kept
}

fn conflict(id: &ObjectId, ours: &str, theirs: &str) -> Failure {
    let [ours, theirs] = [ours, theirs].map(|manager| manager.trim_start_matches(MANAGER_PREFIX));
    let message =
        format!("{id} is shipped by both {ours} and {theirs}, with different content; make them agree");
    Failure(stalled!(ObjectConflict, "{message}"))
}

/// What becomes of an object that the release no longer has.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum PruneAction {
    /// It is not ours. Leave it as it is.
    Forget,
    /// Someone else needs it. Give up our fields.
    LetGo,
    Keep(&'static str),
    /// A CRD, a Namespace or a PersistentVolume: other objects may depend on it.
    DeleteIfUnused,
    Delete,
}

/// `sower_ns` is the namespace of the records.
pub(super) fn prune_action(
    entry: &Entry,
    live: &DynamicObject,
    manager: &str,
    sower_ns: &str,
) -> PruneAction {
    let observed = Observed::new(&entry.id.kind, live);
    let annotation = |key: &str| names::annotation(&live.metadata, key);
    let claimed = observed.claim(manager).is_some();
    // Labels and annotations prove nothing here: anyone can copy them.
    if !claimed && (entry.adopting || entry.uid.as_ref() != Some(&observed.uid)) {
        return PruneAction::Forget;
    }
    if entry.borrowed || observed.others(manager).next().is_some() {
        return if claimed { PruneAction::LetGo } else { PruneAction::Forget };
    }
    if asks_to_be_kept(annotation) {
        return PruneAction::Keep("it is annotated to be kept");
    }
    if entry.keep {
        return PruneAction::Keep("its manifest or its Package says to keep it");
    }
    let permitted = may_be_deleted(annotation);
    match entry.id.kind.pair() {
        NAMESPACE if entry.id.name == sower_ns => PruneAction::Keep("it holds sower's records"),
        CRD if !permitted && entry.yields => PruneAction::Keep("helm would leave it too"),
        CRD if !permitted => PruneAction::DeleteIfUnused,
        _ if !permitted && (entry.id.kind.holds_data() || entry.outlasts) => {
            PruneAction::Keep("it may hold data")
        }
        NAMESPACE | VOLUME => PruneAction::DeleteIfUnused,
        _ => PruneAction::Delete,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const US: &str = "sower:us";
    const CONFIG_MAP: (&str, &str) = ("", "ConfigMap");

    fn live(uid: &str, managers: &[&str], annotations: &Value) -> DynamicObject {
        let fields = json!({"f:metadata": {"f:annotations": {"f:sower.dev/content": {}}}});
        let claims: Vec<_> = managers
            .iter()
            .map(|name| json!({"manager": name, "operation": "Apply", "fieldsV1": fields}))
            .collect();
        let metadata = json!({"uid": uid, "annotations": annotations, "managedFields": claims});
        serde_json::from_value(json!({"metadata": metadata})).unwrap()
    }

    /// Applied from content `c`, as the object with UID `ours`.
    fn applied(kind: (&str, &str)) -> Entry {
        let id = ObjectId::new(kind, "", "a");
        let fields =
            Observed::new(&id.kind, &live("", &[US], &json!({}))).claims.pop().map(|claim| claim.fields);
        let (content, uid) = (Some("c".into()), Some("ours".into()));
        Entry { id, version: "v1".into(), content, fields, uid, ..Entry::default() }
    }

    fn need_of(entry: &Entry, uid: &str, managers: &[&str], content: &str) -> Result<WriteAction, String> {
        let live =
            Observed::new(&entry.id.kind, &live(uid, managers, &json!({"sower.dev/content": content})));
        write_action(entry, Some(&live), US, |other| other == "sower:ally")
            .map_err(|failure| failure.0.reason)
    }

    #[test]
    fn our_object_is_written_only_when_it_differs() {
        let entry = applied(CONFIG_MAP);
        assert_eq!(write_action(&entry, None, US, |_| false), Ok(WriteAction::Create));
        assert_eq!(need_of(&entry, "ours", &[US], "c"), Ok(WriteAction::Nothing));
        assert_eq!(need_of(&entry, "ours", &[US], "old"), Ok(WriteAction::Update));
        assert_eq!(need_of(&entry, "ours", &["kubectl"], ""), Ok(WriteAction::Update));
        assert_eq!(
            need_of(&Entry { fields: Some("more".into()), ..entry }, "ours", &[US], "c"),
            Ok(WriteAction::Update)
        );
    }

    #[test]
    fn what_others_made_is_shared_if_equal_and_otherwise_left_alone() {
        let new = |kind| Entry { fields: None, uid: None, ..applied(kind) };
        assert_eq!(need_of(&new(CONFIG_MAP), "x", &["kubectl"], "c"), Err("ObjectExists".into()));
        assert_eq!(need_of(&new(CONFIG_MAP), "x", &["sower:them"], "other"), Err("ObjectConflict".into()));
        assert_eq!(need_of(&new(CONFIG_MAP), "x", &["sower:them"], "c"), Ok(WriteAction::Update));
        assert_eq!(need_of(&new(CONFIG_MAP), "x", &["sower:ally"], "other"), Ok(WriteAction::Update));
        assert_eq!(need_of(&new(NAMESPACE), "x", &[], ""), Ok(WriteAction::Borrow));
    }

    #[test]
    fn a_job_that_is_gone_is_made_again_only_if_it_was_seen_unfinished() {
        let job = Entry { expires: true, ..applied(JOB) };
        let last = |health| Observed {
            has_ended: matches!(health, Health::Failed(_)),
            health,
            ..Observed::new(&job.id.kind, &live("ours", &[], &json!({})))
        };
        assert_eq!(expired(&job, None), Some(Health::Healthy));
        assert_eq!(expired(&job, Some(&last(Health::Failed("x".into())))), Some(Health::Failed("x".into())));
        assert_eq!(expired(&job, Some(&last(Health::Progressing("x".into())))), None);
        assert_eq!(expired(&Entry { fields: None, ..job.clone() }, None), None);
        assert_eq!(expired(&applied(JOB), None), None);
        assert_eq!(expired(&Entry { awaited: true, ..job.clone() }, None), None);
    }

    #[test]
    fn only_an_object_that_is_ours_alone_is_deleted() {
        let entry = applied(CONFIG_MAP);
        let fate_of = |uid, managers| {
            prune_action(&entry, &live(uid, managers, &json!({"sower.dev/content": "c"})), US, "")
        };
        assert_eq!(fate_of("ours", &[]), PruneAction::Delete);
        assert_eq!(fate_of("made again by us", &[US]), PruneAction::Delete);
        assert_eq!(fate_of("a copy", &["kubectl"]), PruneAction::Forget);
        assert_eq!(fate_of("ours", &[US, "sower:them"]), PruneAction::LetGo);
        assert_eq!(fate_of("ours", &["sower:them"]), PruneAction::Forget);
    }

    #[test]
    fn what_may_hold_data_is_kept_unless_it_says_otherwise() {
        let fate_of = |entry: &Entry, annotations, sower_ns| {
            prune_action(entry, &live("ours", &[US], &annotations), US, sower_ns)
        };
        let delete = || json!({"sower.dev/delete": "true"});
        for entry in [applied(NAMESPACE), applied(("", "PersistentVolumeClaim"))] {
            assert!(matches!(fate_of(&entry, json!({}), ""), PruneAction::Keep(_)));
            assert!(matches!(fate_of(&entry, json!({"sower.dev/delete": "no"}), ""), PruneAction::Keep(_)));
            assert!(matches!(
                fate_of(&entry, delete(), ""),
                PruneAction::Delete | PruneAction::DeleteIfUnused
            ));
        }
        assert_eq!(fate_of(&applied(CRD), json!({}), ""), PruneAction::DeleteIfUnused);
        assert!(matches!(fate_of(&applied(NAMESPACE), delete(), "a"), PruneAction::Keep(_)));
        assert_eq!(
            fate_of(&Entry { borrowed: true, ..applied(NAMESPACE) }, delete(), ""),
            PruneAction::LetGo
        );
        for keep in [
            json!({"sower.dev/keep": ""}),
            json!({"helm.sh/resource-policy": "keep"}),
            json!({"kustomize.toolkit.fluxcd.io/prune": "disabled"}),
            json!({"argocd.argoproj.io/sync-options": "Validate=false, Prune=false"}),
        ] {
            assert!(matches!(fate_of(&applied(CONFIG_MAP), keep, ""), PruneAction::Keep(_)));
        }
    }
}
