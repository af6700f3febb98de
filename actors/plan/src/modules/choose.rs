//! Which version of each module a set gets.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::json;
use sower_proto::{
    Install, Installation, InstallationSpec, MetaExt, Module, ModuleSet, ModuleTemplate, ModuleUse, Release,
    ResourcePolicy, Seed, SingleObject, condition::Verdict, digest, names, stalled, version,
};

use crate::{Index, expand, resolve, store::StoreExt, verdicts};

/// One module that a set lists or must have.
pub(super) struct Chosen<'a> {
    pub(super) name: &'a str,
    /// Its entry in the set's list.
    pub(super) listed: Option<&'a Module>,
    pub(super) makes_default: bool,
    pub(super) decision: Decision,
    /// Its Installations: the module's own, and its default resource's.
    pub(super) present: Vec<&'a Arc<Installation>>,
}

pub(super) enum Decision {
    Install {
        module: Box<InstallationSpec>,
        default: Option<Box<InstallationSpec>>,
    },
    /// What is installed stays as it is.
    Keep(Verdict),
    /// The set may not have it.
    Withhold(Verdict),
    Unmanaged,
    /// It could not be had, and the Seed skips it anyway.
    Skipped,
}

struct Chooser<'a> {
    set: &'a ModuleSet,
    seed: &'a Seed,
    index: &'a Index,
}

pub(super) fn is_deleting(template: &ModuleTemplate) -> bool {
    template.metadata.is_deleting()
}

fn name_of(template: &ModuleTemplate) -> &str {
    template.metadata.name()
}

/// By name. Until the set's choice is known, only the mandatory modules are among them.
pub(super) fn choose<'a>(set: &'a ModuleSet, seed: &'a Seed, index: &'a Index) -> Vec<Chosen<'a>> {
    let (mut templates, mut unreadable) = (BTreeMap::<&str, Vec<&ModuleTemplate>>::new(), BTreeMap::new());
    for (name, entry) in &index.templates {
        match entry {
            Ok(template) => templates.entry(&template.spec.module).or_default().push(template),
            Err(bad) => unreadable.extend(
                bad.module
                    .as_deref()
                    .map(|module| (module, bad.verdict().about(&format!("ModuleTemplate {name}")))),
            ),
        }
    }
    let installed: Vec<_> = index
        .installations
        .on(&set.spec.seed_name)
        .readable()
        .filter_map(|installation| Some((installation, installation.spec.module.as_ref()?)))
        .collect();
    let listed = set.choice().map(|choice| &*choice.modules).unwrap_or_default();
    let mut all: BTreeSet<&str> = listed.iter().map(|module| &*module.name).collect();
    all.extend(
        templates
            .values()
            .flatten()
            .filter(|template| template.spec.mandatory && !is_deleting(template))
            .map(|it| &*it.spec.module),
    );
    all.extend(
        installed
            .iter()
            .filter(|(_, module)| module.mandatory && unreadable.contains_key(&*module.name))
            .map(|(_, it)| &*it.name),
    );

    let chooser = Chooser { set, seed, index };
    let choose = |name: &'a str| {
        let versions = templates.get(name).map(Vec::as_slice).unwrap_or_default();
        let listed = listed.iter().find(|module| module.name == name);
        // A set has no say in a mandatory module.
        let asked = listed
            .filter(|_| !versions.iter().any(|template| template.spec.mandatory && !is_deleting(template)));
        let mut present: Vec<_> =
            installed.iter().filter(|(_, module)| module.name == name).map(|(it, _)| *it).collect();
        let decision = match unreadable.get(name) {
            _ if asked.is_some_and(|module| !module.managed) => Decision::Unmanaged,
            Some(why) => Decision::Keep(why.clone()),
            None => chooser.decide(name, asked, versions, &present).unwrap_or_else(Decision::Keep),
        };
        // Nor can it hold on to one that no longer is, by listing it.

        let is_over = match &decision {
            Decision::Keep(why) => why.code().is_unpublished(),
            decision => matches!(decision, Decision::Unmanaged),
        };
        if is_over && asked.is_some() {
            present.retain(|installation| installation.spec.module.iter().all(|it| !it.mandatory));
        }
        let is_skipped =
            matches!(decision, Decision::Keep(_)) && resolve::by_name(seed, name).is_some_and(|it| it.skip);
        let decision = if is_skipped { Decision::Skipped } else { decision };
        let makes_default =
            asked.is_none_or(|module| module.custom_resource_policy == ResourcePolicy::CreateAndDelete);
        Chosen { name, listed, makes_default, decision, present }
    };
    all.into_iter().map(choose).collect()
}

impl Chooser<'_> {
    /// Without `asked`, it is mandatory. An error keeps what is `present`.
    fn decide(
        &self,
        name: &str,
        asked: Option<&Module>,
        versions: &[&ModuleTemplate],
        present: &[&Arc<Installation>],
    ) -> Result<Decision, Verdict> {
        let invalid = |why| stalled!(InvalidTemplate, "{why}");
        let pin = asked.and_then(|it| it.version.as_deref()).map(version).transpose().map_err(invalid)?;
        let channel = asked
            .filter(|_| pin.is_none())
            .and_then(|module| module.channel.as_ref().or(Some(&self.set.choice()?.channel)));
        let source = match (&pin, channel) {
            (Some(pin), _) => format!("version {pin}"),
            (None, Some(channel)) => format!("channel {channel}"),
            (None, None) => "the mandatory template".to_owned(),
        };
        let mut offered = Vec::new();
        for template in versions.iter().filter(|template| template.spec.mandatory == asked.is_none()) {
            let number = version(&template.spec.version);
            if channel.is_none_or(|channel| template.spec.channels.contains(channel))
                && pin.as_ref().is_none_or(|version| number.as_ref() == Ok(version))
            {
                offered.push((
                    number.map_err(|why| invalid(format!("ModuleTemplate {}: {why}", name_of(template))))?,
                    *template,
                ));
            }
        }
        offered.sort_by(|a, b| b.0.cmp(&a.0));
        let is_admitted =
            |template: &ModuleTemplate| template.spec.mandatory || self.set.admits(template.spec.audience);
        let mut usable =
            offered.iter().filter(|(_, template)| is_admitted(template) && !is_deleting(template));
        let running = present
            .iter()
            .filter(|it| it.spec.as_module().is_some())
            .filter_map(|installation| running(installation))
            .max();
        let Some((number, template)) = usable.next() else {
            let why = match (offered.iter().find(|(_, template)| is_admitted(template)), offered.first()) {
                (Some((_, going)), _) => stalled!(
                    TemplateDeleting,
                    "ModuleTemplate {} is being deleted, and {source} has no other",
                    name_of(going)
                ),
                (None, Some((_, gated))) => stalled!(
                    NotPermitted,
                    "{source} of it is only for the audience {:?}, which the set lacks",
                    gated.spec.audience
                ),
                (None, None) => stalled!(NoTemplate, "no ModuleTemplate has {name} in {source}"),
            };
            // What counts is whether the set may have what it runs, whatever it asks for.
            let mut in_use = versions
                .iter()
                .copied()
                .filter(|template| running.is_some() && version(&template.spec.version).ok() == running)
                .peekable();
            let is_revoked = in_use.peek().is_some() && !in_use.any(is_admitted);
            return if is_revoked { Ok(Decision::Withhold(why)) } else { Err(why) };
        };
        let content =
            |template: &'_ ModuleTemplate| digest(&(&template.spec.install, &template.spec.default_resource));
        if let Some((_, twin)) =
            usable.find(|(other, twin)| other == number && content(twin) != content(template))
        {
            let names = format!("{} and {}", name_of(template), name_of(twin));
            return Err(stalled!(
                AmbiguousTemplates,
                "ModuleTemplates {names} differ, and are both version {number}"
            ));
        }
        if let Some(running) = running.filter(|running| running > number) {
            let message = format!(
                "{source} has {number}, and the seed has {running}, which stays: a module is never downgraded"
            );
            return Err(stalled!(DowngradeRefused, "{message}"));
        }
        if !template.metadata.has_finalizer() {
            return Err(
                verdicts::waiting_for_finalizer().about(&format!("ModuleTemplate {}", name_of(template)))
            );
        }
        self.install(template, channel, present)
    }

    fn install(
        &self,
        template: &ModuleTemplate,
        channel: Option<&String>,
        present: &[&Arc<Installation>],
    ) -> Result<Decision, Verdict> {
        let spec = &template.spec;
        let about = |why: Verdict| why.about(&format!("ModuleTemplate {}", name_of(template)));
        let install = Install { name: Some(spec.module.clone()), ..spec.install.clone() };
        let mut module = resolve::installation(&install, self.seed, self.index).map_err(about)?;
        module.release.iter_mut().for_each(|release| release.version = Some(spec.version.clone()));
        let usage = ModuleUse {
            name: spec.module.clone(),
            set: self.set.metadata.name().to_owned(),
            template: name_of(template).to_owned(),
            channel: channel.cloned(),
            mandatory: spec.mandatory,
            ..ModuleUse::default()
        };
        let earlier = present.iter().map(|it| &it.spec).find(|it| it.as_module().is_none());
        let default = match default_resource(template, &module, self.seed).map_err(about)? {
            // It is made once, so it keeps its place whatever later versions say.
            Some(new) => {
                Some(InstallationSpec { namespace: earlier.unwrap_or(&new).namespace.clone(), ..new })
            }
            None => earlier.cloned(),
        };
        let for_default = Some(ModuleUse { default_resource: true, ..usage.clone() });
        Ok(Decision::Install {
            default: default.map(|spec| InstallationSpec { module: for_default, ..spec }.into()),
            module: InstallationSpec { module: Some(usage), ..module }.into(),
        })
    }
}

/// The version that a module may not go below. One that never reached the seed can be withdrawn.
fn running(module: &Installation) -> Option<semver::Version> {
    let status =
        module.status.as_ref().filter(|status| status.observed_generation == module.metadata.generation);
    let planned = module.spec.release.as_ref()?.version.as_ref();
    version(status.map_or(planned, |status| status.version.as_ref())?).ok()
}

fn default_resource(
    template: &ModuleTemplate,
    module: &InstallationSpec,
    seed: &Seed,
) -> Result<Option<InstallationSpec>, Verdict> {
    let Some(written) = template.spec.default_resource.as_ref().filter(|it| !it.is_empty()) else {
        return Ok(None);
    };
    let mut manifest = expand::object(written, seed)?;
    check_default(&manifest.0)?;
    let metadata = manifest.0.entry("metadata").or_insert(json!({}));
    if metadata["name"].is_null() {
        metadata["name"] = module.name.clone().into();
    }
    let namespace = metadata["namespace"]
        .as_str()
        .filter(|given| names::is_dns_label(given))
        .unwrap_or(&module.namespace)
        .to_owned();
    let name =
        names::derived(&format!("{}-default", module.name), &digest(&["default resource", &module.name]));
    let object = Some(SingleObject { manifest, any_scope: true, once: true, health: None });
    Ok(Some(InstallationSpec {
        namespace,
        release: Some(Release { object, ..Release::default() }),
        ..resolve::bare(&name, seed)
    }))
}

pub(super) fn check_default(object: &serde_json::Map<String, serde_json::Value>) -> Result<(), Verdict> {
    let has = |key: &str| object.get(key).is_some_and(serde_json::Value::is_string);
    let is_sound =
        has("apiVersion") && has("kind") && object.get("metadata").is_none_or(serde_json::Value::is_object);
    let why = "defaultResource needs an apiVersion and a kind, and its metadata must be a map";
    if is_sound { Ok(()) } else { Err(stalled!(InvalidTemplate, "{why}")) }
}
