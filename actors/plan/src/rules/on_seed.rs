//! What a Seed's status keeps of the objects on its cluster. It is of a bounded size, and changes seldom.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use sower_proto::{Demanded, Need, RuleDemand, Seed, UnknownDemand, Where, condition::Verdict, stalled};

use super::{Askers, RuleInfo, ask::checked};
use crate::{Index, store::StoreExt};

const MOST_NEEDS: usize = 64;
const NAMED: usize = 3;
/// A namespace, a slash and a name.
const LONGEST_KEY: usize = 317;

/// The rules that read the objects on `seed`.
pub fn rules(seed: &Seed, index: &Index) -> Vec<Arc<RuleInfo>> {
    let all = index.rules.all.readable().filter(|_| !seed.is_leaving());
    all.filter(|rule| rule.reads(Where::Seeds) && rule.selects(seed) == Ok(true)).cloned().collect()
}

/// The entry for `rule` among `all`, if it was read under its present spec.
pub fn find<'a>(rule: &RuleInfo, all: &'a [RuleDemand]) -> Option<&'a RuleDemand> {
    all.iter().find(|demand| demand.rule == rule.name() && demand.digest == rule.digest)
}

/// All that Registrations provide, folded.
pub fn registered(index: &Index) -> BTreeSet<Need> {
    let resources = index.registrations.readable().flat_map(|it| &it.registration.spec.resources);
    resources.map(|it| it.provided.need.folded()).collect()
}

/// What `askers` come to. With `base`, they are added to what that has. What is not `registered` gets only the room that
/// is left, so that no tenant can crowd out another.
pub fn sum_up(
    rule: &RuleInfo,
    askers: &Askers,
    registered: &BTreeSet<Need>,
    base: Option<&RuleDemand>,
) -> RuleDemand {
    let key = |need: &Need, delivered_by: &[String]| {
        (!registered.contains(&need.folded()), delivered_by.to_vec(), need.folded())
    };
    let known = base.iter().flat_map(|base| &base.requires);
    let mut all: BTreeMap<_, _> = known.map(|it| (key(&it.need, &it.delivered_by), it.clone())).collect();
    let mut fault = askers.unknown.clone();
    for (object, ask) in askers.all() {
        let object = ask.shown(object);
        if let Some(why) = ask.fault.as_ref().filter(|_| fault.is_none()) {
            fault = Some(stalled!(ExpressionFailed, "{}: {why}", rule.title(&object)));
        }
        for need in &ask.needs {
            let new = || Demanded {
                need: need.clone(),
                delivered_by: ask.delivered_by.clone(),
                ..Demanded::default()
            };
            let Demanded { objects, more, .. } = all.entry(key(need, &ask.delivered_by)).or_insert_with(new);
            match objects.len() {
                _ if objects.iter().any(|named| *named == object) => {}
                NAMED.. => *more = true,
                _ => objects.push(object.to_string()),
            }
        }
    }
    let unknown = fault.map(unknown).or_else(|| base.filter(|it| it.digest == rule.digest)?.unknown.clone());
    let fitting = all
        .into_iter()
        .enumerate()
        .filter(|(place, ((is_unregistered, ..), _))| *place < MOST_NEEDS || !is_unregistered);
    bounded(
        rule,
        RuleDemand { requires: fitting.map(|(_, (_, it))| it).collect(), unknown, ..RuleDemand::default() },
    )
}

/// The entry of a rule whose objects could not be asked about.
pub fn failed(rule: &RuleInfo, why: &Verdict) -> RuleDemand {
    bounded(rule, RuleDemand { unknown: Some(unknown(why.clone())), ..RuleDemand::default() })
}

fn unknown(Verdict { reason, message, .. }: Verdict) -> UnknownDemand {
    UnknownDemand { reason, message }
}

/// `demand`, which an agent may have made up, within the limits and as the entry of `rule`.
pub fn bounded(rule: &RuleInfo, RuleDemand { mut requires, unknown: fault, .. }: RuleDemand) -> RuleDemand {
    let short = |text: &mut String, most| text.truncate(text.floor_char_boundary(most));
    let mut fault = fault.map(|UnknownDemand { reason, message }| {
        let reason: String = reason.chars().filter(char::is_ascii_alphabetic).take(63).collect();
        Verdict::stalled(if reason.is_empty() { "Unknown" } else { &reason }, message)
    });
    requires.retain(|it| checked(it.need.clone()).is_ok());
    if requires.len() > MOST_NEEDS {
        let why = format!("more than {MOST_NEEDS} registered kinds and types are asked for");
        fault = Some(stalled!(TooLarge, "{why}; divide the objects among several rules"));
        requires.truncate(MOST_NEEDS);
    }
    for Demanded { objects, delivered_by, .. } in &mut requires {
        objects.truncate(NAMED);
        delivered_by.truncate(NAMED);
        objects.iter_mut().chain(delivered_by).for_each(|text| short(text, LONGEST_KEY));
    }
    RuleDemand {
        rule: rule.name().to_owned(),
        digest: rule.digest.clone(),
        requires,
        unknown: fault.map(unknown),
    }
}
