//! One change of one status: how urgent it is, and which event marks it. No I/O.

use std::sync::Weak;

use jiff::Timestamp;
use kube::api::ApiResource;
use serde_json::value::{RawValue, to_raw_value};
use sower_proto::{
    Condition, ConditionReason, ObjectMeta, Reported,
    condition::{self, Phase, Verdict},
};
use sower_runtime::trace;

use crate::protocol::Execute;

pub(crate) struct StatusUpdate {
    pub(super) kind: ApiResource,
    /// Only what identifies the object, and its version.
    pub(super) object: ObjectMeta,
    /// `None` if the object has that status already.
    pub(super) status: Option<Box<RawValue>>,
    /// What the object last said, of whichever generation.
    last: Option<Verdict>,
    /// The same, if that was of its present spec.
    said: Option<Verdict>,
    now: Option<Verdict>,
    /// Whether being `Reconciling` is too common for it to mark the end of that with an event.
    is_often_reconciling: bool,
    /// Whether a status that has waited is out of date, and another sure to follow.
    pub(super) is_overtaken: Option<Box<dyn Fn() -> bool + Send + Sync>>,
    /// Another cluster that gets its warnings too, and the object there.
    pub(super) copy: Option<(Weak<dyn Execute>, Box<ObjectMeta>)>,
}

impl StatusUpdate {
    /// Gives an object that has the status `before` these `fields`, with conditions from `overall` and `parts`.
    pub(crate) fn new<K: Reported>(
        object: &ObjectMeta,
        before: Option<&K::Status>,
        overall: &Verdict,
        parts: &[(&str, &Verdict)],
        mut fields: K::Status,
    ) -> Self {
        let (generation, previous) = (object.generation, before.map(K::conditions_in).unwrap_or_default());
        K::observe(
            &mut fields,
            generation,
            condition::conditions(overall, parts, previous, generation, Timestamp::now()),
        );
        Self::to::<K>(object, before, fields)
    }

    /// Gives it `status`, which has its conditions.
    pub(crate) fn to<K: Reported>(
        object: &ObjectMeta,
        before: Option<&K::Status>,
        status: K::Status,
    ) -> Self {
        let with_trace = |mut status: K::Status, traceparent| {
            K::traceparent(&mut status)
                .into_iter()
                .zip([traceparent])
                .for_each(|(field, value)| *field = value);
            status
        };
        let status = with_trace(status, None);
        let update = Self::between(
            ApiResource::erase::<K>(&()),
            object,
            before.map(K::conditions_in).unwrap_or_default(),
            K::conditions_in(&status),
        );
        let is_change = before.is_none_or(|before| with_trace(before.clone(), None) != status);
        let status = is_change.then(|| to_raw_value(&with_trace(status, trace::current())).ok()).flatten();
        Self { status, ..update }
    }

    fn between(kind: ApiResource, object: &ObjectMeta, before: &[Condition], after: &[Condition]) -> Self {
        let ObjectMeta { name, namespace, uid, resource_version, generation, .. } = object;
        let [name, namespace, uid, resource_version] =
            [name, namespace, uid, resource_version].map(Clone::clone);
        Self {
            kind,
            object: ObjectMeta { name, namespace, uid, resource_version, ..ObjectMeta::default() },
            status: None,
            last: before.first().and_then(|first| Verdict::read(before, first.observed_generation)),
            said: Verdict::read(before, *generation),
            now: Verdict::read(after, *generation),
            is_often_reconciling: false,
            is_overtaken: None,
            copy: None,
        }
    }

    /// The status that it gives an object of the kind `K`, if that is another.
    pub(crate) fn status<K: Reported>(&self) -> Option<K::Status> {
        serde_json::from_str(self.status.as_ref()?.get()).ok()
    }

    /// It is for an object of `kind`, whose status has the same fields.
    pub(crate) fn of_kind(self, kind: &ApiResource) -> Self {
        Self { kind: kind.clone(), ..self }
    }

    /// The object passes through `Reconciling` with each change of each of its Packages.
    pub(crate) fn often_reconciling(self) -> Self {
        Self { is_often_reconciling: true, ..self }
    }

    /// It is dropped if `is_overtaken` says so when its turn in the queue has come.
    pub(crate) fn unless(self, is_overtaken: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { is_overtaken: Some(Box::new(is_overtaken)), ..self }
    }

    /// Nobody follows the object's events.
    pub(crate) fn without_event(self) -> Self {
        Self { now: None, ..self }
    }

    /// Its warnings also go on a `copy` on another cluster, whose owner may not be able to see the hub.
    pub(crate) fn with_copy(self, copy: Option<(Weak<dyn Execute>, Box<ObjectMeta>)>) -> Self {
        Self { copy, ..self }
    }

    /// Whether the object says `Ready`, and is no longer.
    pub(crate) fn ends_readiness(&self) -> bool {
        let is_ready =
            |verdict: &Option<Verdict>| verdict.iter().any(|verdict| verdict.phase == Phase::Ready);
        is_ready(&self.said) && !is_ready(&self.now)
    }

    pub(super) fn is_urgent(&self) -> bool {
        self.ends_readiness() || self.transition().is_some_and(|now| now.phase == Phase::Stalled)
    }

    /// Whether it says only what is likely to be over in a moment.
    pub(super) fn is_transient(&self) -> bool {
        // A Package that is applied together with its source may be seen a moment after that.
        self.now.iter().any(Verdict::is_progress)
            || self.transition().is_some_and(|now| now.reason == ConditionReason::PackageMissing)
    }

    /// What the object now says, unless it said that already or is `Reconciling`.
    pub(super) fn transition(&self) -> Option<&Verdict> {
        self.now
            .as_ref()
            .filter(|now| now.phase != Phase::Reconciling && !self.said.iter().any(|said| repeats(said, now)))
    }

    /// The severity of the event for its [`transition`](Self::transition). `None` if its status has never said anything else.
    pub(super) fn severity(&self) -> Option<Severity> {
        let now = self.transition()?;
        let is_routine = |last: &Verdict| {
            repeats(last, now) || (self.is_often_reconciling && last.phase == Phase::Reconciling)
        };
        match now.phase {
            Phase::Ready => self.last.iter().any(|last| !is_routine(last)).then_some(Severity::Normal),
            _ => Some(Severity::Warning),
        }
    }
}

fn repeats(a: &Verdict, b: &Verdict) -> bool {
    (a.phase, &a.reason) == (b.phase, &b.reason)
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Severity {
    Normal,
    Warning,
}
