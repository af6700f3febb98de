//! An Assignment's Strategies, and the Placements that they derive and share.

use std::sync::Arc;

use sower_proto::{
    Assignment, ConditionReason, LabelSelector, Match, MetaExt, ObjectMeta, Operator, OwnerReference,
    Placement, PlacementSpec, Predicate, Reported, Requirement, Seed, Strategy, StrategySpec, StrategyType,
    Toleration,
    condition::{Phase, Verdict},
    names, ready, reconciling, stalled,
};

use super::{key, place};
use crate::{Index, Store, store::StoreExt};

const API_VERSION: &str = "sower.dev/v1alpha1";
const STRATEGY: &str = "Strategy";

/// One write of a derived Placement.
#[derive(Clone, Debug, PartialEq)]
pub enum PlacementWrite {
    /// Make it.
    Create(Placement),
    /// Replace it, unless it has changed since it was read.
    Replace(Placement),
    /// Likewise delete it.
    Delete(Arc<Placement>),
}

/// What a Strategy comes to.
#[derive(Clone, Debug, PartialEq)]
pub struct Derivation {
    /// The writes that are still needed.
    pub writes: Vec<PlacementWrite>,
    /// The name of the derived Placement, while the Strategy has one.
    pub placement: Option<String>,
    /// Whether it is applied.
    pub verdict: Verdict,
}

fn reference(kind: &str, to: &ObjectMeta) -> OwnerReference {
    OwnerReference {
        api_version: API_VERSION.to_owned(),
        kind: kind.to_owned(),
        name: place(to).1.to_owned(),
        uid: to.uid.clone().unwrap_or_default(),
        ..OwnerReference::default()
    }
}

fn is(kind: &str, owner: &OwnerReference) -> bool {
    owner.kind == kind && owner.api_version.starts_with("sower.dev/")
}

/// The Strategy of `type_` that `assignment` should own.
pub fn new_strategy(assignment: &Assignment, type_: StrategyType) -> Strategy {
    let mut strategy = Strategy::new(&type_.name(assignment.metadata.name()), StrategySpec { type_ });
    let owner =
        OwnerReference { controller: Some(true), ..reference(super::Assigned::KIND, &assignment.metadata) };
    strategy.metadata.namespace.clone_from(&assignment.metadata.namespace);
    strategy.metadata.owner_references = Some(vec![owner]);
    strategy.metadata.finalizers = Some(vec![names::FINALIZER.to_owned()]);
    strategy
}

/// The Assignment that owns the Strategy with this metadata.
pub fn owner(strategy: &ObjectMeta) -> Option<&OwnerReference> {
    strategy.owner_references.iter().flatten().find(|owner| is(super::Assigned::KIND, owner))
}

/// Whether Strategies made the Placement with this metadata. Either mark will do, as an edit can take the other.
pub fn is_derived(placement: &ObjectMeta) -> bool {
    placement.labels.as_ref().is_some_and(|labels| labels.contains_key(names::STRATEGY_LABEL))
        || placement.owner_references.iter().flatten().any(|owner| is(STRATEGY, owner))
}

/// The Placement that `type_` derives from that of `assignment`, without owners. The user's Placement has
/// counted the seeds and weighed their taints, so this one only tells hosted seeds from the others.
pub fn derived(assignment: &Assignment, type_: StrategyType) -> Placement {
    let operator = if type_ == StrategyType::Hosted { Operator::Exists } else { Operator::DoesNotExist };
    let hosted = Requirement { key: Seed::HOSTED_ON.to_owned(), operator, values: Vec::new() };
    let claim_selector = Some(LabelSelector { match_expressions: vec![hosted], ..LabelSelector::default() });
    let spec = PlacementSpec {
        predicates: vec![Predicate { claim_selector, label_selector: None }],
        tolerations: vec![Toleration { operator: Match::Exists, ..Toleration::default() }],
        within: Some(assignment.spec.placement.clone()),
        number_of_seeds: None,
    };
    let mut placement = Placement::new(&type_.name(&assignment.spec.placement), spec);
    placement.metadata.namespace.clone_from(&assignment.metadata.namespace);
    placement.metadata.labels = Some([(names::STRATEGY_LABEL.to_owned(), type_.word().to_owned())].into());
    placement
}

/// The seeds for which `assignment` wants its install by `type_`, or `None` while that is not known.
/// An edited derived Placement is not believed, whatever it has decided.
pub fn decided<'a>(assignment: &Assignment, type_: StrategyType, index: &'a Index) -> Option<&'a [String]> {
    let wanted = derived(assignment, type_);
    let (namespace, name) = place(&wanted.metadata);
    let live = |name| index.placements.read(&key(namespace, name)).filter(|it| !it.metadata.is_deleting());
    let present = live(&assignment.spec.placement).and(live(name))?;
    let is_sound = is_derived(&present.metadata)
        && present.spec == wanted.spec
        && present.verdict()?.phase == Phase::Ready;
    present.decisions().filter(|_| is_sound)
}

/// What `strategy` must write, and how it stands.
pub fn derive(strategy: &Strategy, index: &Index) -> Derivation {
    let (namespace, _) = place(&strategy.metadata);
    let leave_all_but = |name| withdrawals(&strategy.metadata, name, &index.placements, &index.strategies);
    let without = |writes, verdict| Derivation { writes, placement: None, verdict };
    let assignment = match assignment_of(strategy, index) {
        Ok(assignment) => assignment,
        Err(why) => return without(Vec::new(), why),
    };
    let users = &assignment.spec.placement;
    let outer = match index.placements.get(&key(namespace, users)) {
        Some(Ok(outer)) if !outer.metadata.is_deleting() => outer,
        Some(Err(unreadable)) => {
            return without(Vec::new(), unreadable.verdict().about(&format!("Placement {users}")));
        }
        _ => {
            let why = format!(
                "there is no Placement {users} in {namespace}; what is installed stays until there is"
            );
            return without(leave_all_but(None), stalled!(PlacementMissing, "{why}"));
        }
    };
    let mut wanted = derived(assignment, strategy.spec.type_);
    let name = wanted.metadata.name().to_owned();
    let (mut writes, own) = (leave_all_but(Some(&name)), reference(STRATEGY, &strategy.metadata));
    match index.placements.get(&key(namespace, &name)) {
        None => {
            wanted.metadata.owner_references = Some(vec![own]);
            writes.push(PlacementWrite::Create(wanted));
        }
        Some(Ok(present)) if is_derived(&present.metadata) => {
            let mut mended = Placement { spec: wanted.spec, ..(**present).clone() };
            mended.metadata.labels.get_or_insert_default().extend(wanted.metadata.labels.unwrap_or_default());
            let owners = mended.metadata.owner_references.get_or_insert_default();
            owners.extend(owners.iter().all(|owner| owner.uid != own.uid).then_some(own));
            writes.extend((mended != **present).then_some(PlacementWrite::Replace(mended)));
        }
        Some(_) => {
            let why = format!("Placement {name} exists and sower did not make it; rename or delete it");
            return without(writes, stalled!(PlacementExists, "{why}"));
        }
    }
    let broken = outer.verdict().filter(|verdict| {
        verdict.phase == Phase::Stalled && verdict.reason != ConditionReason::NotEnoughSeeds
    });
    let verdict = match (broken, decided(assignment, strategy.spec.type_, index)) {
        (Some(broken), _) => broken.about(&format!("Placement {users}")),
        (None, Some(_)) if writes.is_empty() => {
            ready!(Applied, "it follows Placement {name}")
        }
        (None, _) => reconciling!(WaitingForPlacement, "waiting for Placement {name} to decide"),
    };
    Derivation { writes, placement: Some(name), verdict }
}

fn assignment_of<'a>(strategy: &Strategy, index: &'a Index) -> Result<&'a Arc<Assignment>, Verdict> {
    let owner = owner(&strategy.metadata).ok_or_else(|| {
        stalled!(
            NoAssignment,
            "no Assignment owns it, so it does nothing; write an Assignment, which makes its own"
        )
    })?;
    let (namespace, name) = place(&strategy.metadata);
    match index.assignments.get(&key(namespace, &owner.name)) {
        Some(Err(unreadable)) => Err(unreadable.verdict().about(&format!("Assignment {}", owner.name))),
        Some(Ok(it))
            if it.metadata.uid.as_ref() == Some(&owner.uid)
                && strategy.spec.type_.name(&owner.name) == name =>
        {
            Ok(it)
        }
        _ => Err(reconciling!(
            WaitingForAssignment,
            "waiting for Assignment {} to mend or delete it",
            owner.name
        )),
    }
}

/// The writes that take `strategy` off each of `placements` but the one to `keep`. The last of the
/// `strategies` to leave a Placement deletes it.
pub fn withdrawals(
    strategy: &ObjectMeta,
    keep: Option<&str>,
    placements: &Store<Placement>,
    strategies: &Store<Strategy>,
) -> Vec<PlacementWrite> {
    let (namespace, _) = place(strategy);
    let is_own = |owner: &OwnerReference| strategy.uid.as_ref() == Some(&owner.uid);
    let exists = |owner: &OwnerReference| {
        let found = strategies.get(&key(namespace, &owner.name)).filter(|_| is(STRATEGY, owner));
        found.is_some_and(|entry| {
            entry.as_ref().map_or(true, |strategy| strategy.metadata.uid.as_ref() == Some(&owner.uid))
        })
    };
    let owned = placements.readable().filter(|placement| {
        placement.metadata.owner_references.iter().flatten().any(is_own)
            && Some(placement.metadata.name()) != keep
            && !placement.metadata.is_deleting()
    });
    let leave = |placement: &Arc<Placement>| {
        let mut left = (**placement).clone();
        let owners = left.metadata.owner_references.get_or_insert_default();
        owners.retain(|owner| !is_own(owner));
        // Someone's copy of a derived Placement has its owners, under a name of their own.
        let outer = StrategyType::split(placement.metadata.name()).map(|it| it.0);
        if owners.iter().any(exists) || outer.is_none() || outer != placement.spec.within.as_deref() {
            PlacementWrite::Replace(left)
        } else {
            PlacementWrite::Delete(placement.clone())
        }
    };
    owned.map(leave).collect()
}
