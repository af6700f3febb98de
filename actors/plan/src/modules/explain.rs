//! Why a seed does or does not get each module.

use std::collections::BTreeMap;

use sower_proto::{MetaExt, Reason, Seed};

use super::{
    Modules,
    choose::{Chosen, Decision, choose},
};
use crate::{Index, Rationale};

pub(super) fn all(seed: &Seed, index: &Index) -> Vec<Rationale> {
    let set = index.sets.serving(seed.metadata.name());
    let of_set = set.map(|set| Reason::new(Modules::SET, set.metadata.name()));
    let mut all = BTreeMap::new();
    for (name, template) in
        index.templates.iter().filter_map(|(name, entry)| Some((name, &entry.as_ref().ok()?.spec)))
    {
        let why = match set {
            None => "the seed has no ModuleSet",
            Some(set) if set.spec.self_service => "its copy on the seed does not list that module",
            Some(_) => "it does not list that module",
        };
        let of = of_set.clone().unwrap_or_else(|| Reason::new(Modules::TEMPLATE, name));
        let (name, package) = (template.module.clone(), template.install.package.clone());
        all.insert(name.clone(), Rationale { of, name, package, why: Err(why.to_owned()) });
    }
    let Some((set, of_set)) = set.zip(of_set) else { return all.into_values().collect() };
    for Chosen { name, decision, .. } in choose(set, seed, index) {
        let mut of = of_set.clone();
        let mut package = all.get(name).map(|it| it.package.clone()).unwrap_or_default();
        let why = match decision {
            Decision::Install { module, .. } => {
                let usage = module.module.unwrap_or_default();
                let release = module.release.unwrap_or_default();
                let (version, template) = (release.version.unwrap_or_default(), &usage.template);
                package = release.package;
                Ok(match usage.channel {
                    _ if usage.mandatory => {
                        of = Reason::new(Modules::TEMPLATE, template);
                        format!("version {version} is mandatory")
                    }
                    Some(channel) => format!(
                        "it lists the module, and channel {channel} has {version} in ModuleTemplate {template}"
                    ),
                    None => format!("it pins the module to {version}, in ModuleTemplate {template}"),
                })
            }
            Decision::Keep(_) | Decision::Skipped => Ok("it asks for the module".to_owned()),
            Decision::Withhold(why) => Err(why.message),
            Decision::Unmanaged => Err("it lists the module with managed: false".to_owned()),
        };
        all.insert(name.to_owned(), Rationale { of, name: name.to_owned(), package, why });
    }
    all.into_values().collect()
}
