//! ModuleSets as a source of wants.
//!
//! ```text
//! ModuleSet ──channel or version──> ModuleTemplate ──> the module, and its default resource after it
//! ```

mod choose;
mod explain;
pub(crate) mod status;
#[cfg(test)]
mod tests;

use sower_proto::{
    InstallationSpec, MetaExt, ModuleSet, ModuleTemplate, ModuleUse, Purging, Reason, ResourcePolicy, Seed,
    condition::Verdict, reconciling,
};

use self::choose::{Chosen, Decision, choose, is_deleting};
pub use crate::index::sets::Sets;
use crate::{
    Answer, Index, Source, Wants,
    store::{EntryExt, StoreExt},
    verdicts,
};

/// A seed gets the modules that its set lists, and the mandatory ones.
pub struct Modules;

impl Modules {
    /// The kind of the reason that every module has.
    pub const SET: &str = "ModuleSet";
    /// The kind of the further reason of a mandatory one.
    pub const TEMPLATE: &str = "ModuleTemplate";

    /// What a default resource names as its provider.
    pub(crate) fn provider(module: &str) -> Reason {
        Reason::new("module", module)
    }

    /// The templates that `set` may choose from.
    pub fn catalog<'a>(set: &ModuleSet, index: &'a Index) -> Vec<&'a ModuleTemplate> {
        let all = index.templates.readable().map(|it| &**it);
        all.filter(|template| {
            !template.spec.mandatory && !is_deleting(template) && set.admits(template.spec.audience)
        })
        .collect()
    }
}

impl Source for Modules {
    fn kinds(&self) -> &[&str] {
        &[Self::SET, Self::TEMPLATE]
    }

    fn answers(&self, seed: &Seed, index: &Index) -> Vec<(Reason, Answer)> {
        let seed_name = seed.metadata.name();
        let mut answers = Vec::new();
        for (name, entry) in index.sets.on(seed_name) {
            let reason = Reason::new(Self::SET, name);
            let of_the_set = |mandatory_too: bool| {
                let is_ours =
                    |module: &ModuleUse| module.set == *name && (mandatory_too || !module.mandatory);
                let present = index.installations.on(seed_name).iter();
                let ours =
                    present.filter(|(_, entry)| entry.iter().flat_map(|it| &it.spec.module).any(is_ours));
                Answer::Known(Wants {
                    keeps: ours.map(|(name, _)| name.clone()).collect(),
                    is_unsure: true,
                    ..Wants::default()
                })
            };
            let mut answer = |answer| answers.push((reason.clone(), answer));
            let metadata = entry.metadata();
            let serves = index.sets.serving(seed_name).is_some_and(|set| set.metadata.name == metadata.name);
            match entry {
                _ if verdicts::paused(metadata).is_some() && !seed.is_leaving() => answer(of_the_set(true)),
                _ if metadata.is_deleting() || seed.is_leaving() => {
                    answer(Answer::Known(entry.as_ref().map(|set| ending(set, index)).unwrap_or_default()));
                }
                Ok(set) if serves && metadata.has_finalizer() => {
                    if set.choice().is_none() {
                        answer(of_the_set(false));
                        answer(Answer::Problem(unknown_choice()));
                    }
                    for chosen in choose(set, seed, index) {
                        answers.extend(wants(&reason, chosen));
                    }
                }
                _ => {
                    answer(of_the_set(true));
                    answers
                        .extend(serves.then(|| (reason, Answer::Problem(verdicts::waiting_for_finalizer()))));
                }
            }
        }
        answers
    }

    /// Those of all versions of the modules that `seed` asks for or must have.
    fn packages(&self, seed: &Seed, index: &Index) -> Vec<String> {
        let Some(set) = index.sets.serving(seed.metadata.name()) else {
            return Vec::new();
        };
        let is_listed =
            |name: &str| set.choice().iter().flat_map(|it| &it.modules).any(|module| module.name == name);
        let templates = index
            .templates
            .readable()
            .filter(|template| template.spec.mandatory || is_listed(&template.spec.module));
        templates.map(|it| it.spec.install.package.clone()).collect()
    }

    fn may_want(&self, of: &Reason, unwanted: &InstallationSpec, seed: &Seed, index: &Index) -> bool {
        let serving = index.sets.serving(seed.metadata.name());
        serving.is_some_and(|set| set.metadata.name.as_ref() == Some(&of.name))
            && unwanted.guest.is_none()
            && unwanted.module.as_ref().is_none_or(|module| module.set != of.name)
            && self.packages(seed, index).into_iter().any(|package| unwanted.package() == Some(&package))
    }

    fn rationales(&self, seed: &Seed, index: &Index, _: jiff::Timestamp) -> Vec<crate::Rationale> {
        explain::all(seed, index)
    }

    /// Only so that a purge can end a Seed's deletion too.
    fn outlasts_seeds(&self) -> bool {
        true
    }
}

/// What a set that is going still says. A change to it may have come together with its deletion.
fn ending(set: &ModuleSet, index: &Index) -> Wants {
    let purge = set
        .purge_at()
        .zip(set.spec.purge.as_ref())
        .map(|(at, purge)| Purging { at, skip: purge.skip.clone() });
    let mut wants = Wants { purge, ..Wants::default() };
    let listed = set.choice().map(|choice| &*choice.modules).unwrap_or_default();
    for (name, entry) in index.installations.on(&set.spec.seed_name) {
        let own = entry
            .iter()
            .flat_map(|it| &it.spec.module)
            .find(|module| set.metadata.name.as_ref() == Some(&module.set) && !module.mandatory);
        let Some((own, asked)) =
            own.and_then(|own| Some((own, listed.iter().find(|module| module.name == own.name)?)))
        else {
            continue;
        };
        if !asked.managed {
            wants.orphans.insert(name.clone());
        } else if own.default_resource && asked.custom_resource_policy == ResourcePolicy::Ignore {
            wants.retains.insert(name.clone());
        }
    }
    wants
}

fn unknown_choice() -> Verdict {
    reconciling!(WaitingForSeed, "waiting to read the choice in the copy on the seed")
}

fn wants(
    set: &Reason,
    Chosen { name, makes_default, decision, present, .. }: Chosen<'_>,
) -> Vec<(Reason, Answer)> {
    let (mut wants, mut answers) = (Wants::default(), Vec::new());
    let specs: Vec<_> = match decision {
        Decision::Install { module, default } => [*module].into_iter().chain(default.map(|it| *it)).collect(),
        Decision::Keep(why) => {
            answers.push((set.clone(), Answer::ProblemWith(name.to_owned(), why.about(name))));
            wants.is_unsure = true;
            // Of a module that is moving, the old one is still to go.
            let any_wanted = present.iter().any(|it| it.spec.is_wanted());
            let staying = present.iter().filter(|installation| {
                !installation.spec.orphan && (!any_wanted || installation.spec.is_wanted())
            });
            let staying: Vec<_> = staying.map(|it| it.spec.clone()).collect();
            wants.keeps.extend(staying.iter().map(InstallationSpec::object_name));
            staying
        }
        Decision::Withhold(why) => {
            return vec![(set.clone(), Answer::ProblemWith(name.to_owned(), why.about(name)))];
        }
        Decision::Skipped => Vec::new(),
        Decision::Unmanaged => {
            wants.orphans.extend(present.iter().map(|it| it.spec.object_name()));
            Vec::new()
        }
    };
    for spec in specs {
        let module = spec.module.map(|module| ModuleUse { set: set.name.clone(), ..module });
        let template = module
            .iter()
            .find(|it| it.mandatory)
            .map(|module| Reason::new(Modules::TEMPLATE, &module.template));
        let spec = InstallationSpec {
            module,
            reasons: Vec::new(),
            extensions: Vec::new(),
            unwanted_since: None,
            ..spec
        };
        if spec.as_module().is_some() {
            answers.extend(template.map(|reason| {
                (reason, Answer::Known(Wants { resolved: vec![spec.clone()], ..Wants::default() }))
            }));
            wants.resolved.push(spec);
        } else if makes_default {
            wants.objects.push((
                InstallationSpec { reasons: vec![set.clone()], ..spec },
                vec![Modules::provider(name)],
            ));
        } else {
            wants.keeps.remove(&spec.object_name());
            wants.retains.insert(spec.object_name());
        }
    }
    answers.push((set.clone(), Answer::Known(wants)));
    answers
}
