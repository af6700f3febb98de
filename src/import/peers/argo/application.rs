//! One Application, as it is written or as an ApplicationSet makes it.

use serde_json::Value;

use super::{Argo, Clusters};
use crate::import::{
    fields::Field,
    peers::{AddOn, Fleet, name_for, seeds::Seeds, symbol, text},
};

pub(super) struct Application<'a> {
    pub(super) argo: &'a Argo<'a>,
    /// It may have symbols.
    pub(super) object: &'a Value,
    /// The clusters that it is made for, if a generator has chosen some.
    pub(super) seeds: Option<&'a Seeds>,
    /// The ApplicationSet that makes it.
    pub(super) set: Option<&'a Value>,
}

pub(super) enum Converted {
    /// One for each source that has objects.
    AddOns(Vec<AddOn>),
    /// Why it is no add-on.
    Nothing(String),
}

impl Application<'_> {
    pub(super) fn name(&self) -> &str {
        text(self.object, "/metadata/name")
    }

    pub(super) fn destination(&self) -> Result<Seeds, String> {
        let [name, server] = ["name", "server"]
            .map(|key| self.object["spec"]["destination"][key].as_str().unwrap_or_default());
        match self.seeds {
            Some(seeds) if Clusters::is_any(name) || Clusters::is_any(server) => Ok(seeds.clone()),
            Some(seeds) if seeds.name().is_none() => {
                Err("its destination is not the cluster that it is made for; \
                     import Argo CD's cluster Secrets with it"
                    .to_owned())
            }
            _ => self.argo.clusters.find(name, server),
        }
    }

    pub(super) fn convert(&self, fleet: &mut Fleet) -> Result<Converted, String> {
        let root = Field::root(self.object);
        let spec = root.at("spec");
        // With `sources`, Argo CD does not look at `source`.
        let mut sources = spec.at("sources").items()?;
        match sources.is_empty() {
            true => sources.push(spec.at("source")),
            false => drop(spec.at("source").take()),
        }
        let namespace = spec.at("destination.namespace").text()?;
        let mut shared = AddOn::new(self.destination()?, self.name(), namespace);
        let (mut add_ons, mut is_bootstrap) = (Vec::<AddOn>::new(), false);
        for source in &sources {
            source.at("name").take();
            let is_only_for_values =
                source.at("ref").is_set() && ["chart", "path"].iter().all(|key| !source.at(key).is_set());
            if is_only_for_values {
                ["repoURL", "targetRevision"].iter().try_for_each(|key| source.at(key).text().map(drop))?;
                continue;
            }
            let mut add_on = shared.clone();
            source
                .at("plugin")
                .peek()
                .is_null()
                .then_some(())
                .ok_or("it is rendered by a plugin, and sower runs none; commit what that prints")?;
            if self.read_source(fleet, source, &sources, &mut add_on)? {
                while add_ons.iter().any(|it| it.name == add_on.name) {
                    self.rename(&mut add_ons, &mut add_on)?;
                }
                add_ons.push(add_on);
            } else {
                is_bootstrap = true;
            }
        }
        if add_ons.is_empty() && is_bootstrap {
            return Ok(Converted::Nothing(
                "it is no add-on: its folder has nothing but Argo CD's own \
                 objects, which are imported where they are"
                    .to_owned(),
            ));
        }
        if add_ons.is_empty() {
            return Err("it has no source with a chart or a path".to_owned());
        }
        self.read_policies(&spec, &mut shared)?;
        for field in [
            "apiVersion",
            "kind",
            "metadata",
            "status",
            "operation",
            "spec.destination.name",
            "spec.destination.server",
        ] {
            root.at(field).take();
        }
        shared.note_unread(&root, &["spec.source", "spec.destination", "spec.syncPolicy"])?;
        if add_ons.len() > 1 {
            let fix = "if `sower plan --diff` shows one in two, delete the earlier by a patch";
            shared.notes.push(format!(
                "each of its sources is an add-on, and none overrides another's objects; {fix}"
            ));
        }
        let mut namespace = shared.spec["extraManifests"].take();
        for add_on in &mut add_ons {
            crate::import::peers::merge(&mut add_on.spec, &shared.spec);
            add_on.spec["extraManifests"] = namespace.take();
            add_on.notes.extend(shared.notes.iter().cloned());
            add_on.is_paused = shared.is_paused;
        }
        Ok(Converted::AddOns(add_ons))
    }

    /// Two sources of one Application need two names here, and only a chart's objects depend on theirs.
    fn rename(&self, before: &mut [AddOn], next: &mut AddOn) -> Result<(), String> {
        let is_plain = |it: &AddOn| it.name == name_for(self.name()) && !it.is_chart;
        let (name, count) = (next.name.clone(), before.len());
        let other = before.iter_mut().find(|it| it.name == name);
        let plain = if is_plain(next) { Some(next) } else { other.filter(|it| is_plain(it)) };
        plain
            .ok_or_else(|| format!("two of its charts have the release name {name}; give each its own"))?
            .name = name_for(&format!("{name}-{}", count + 1));
        Ok(())
    }

    /// Whether `source` has anything to install.
    fn read_source(
        &self,
        fleet: &mut Fleet,
        source: &Field<'_>,
        sources: &[Field<'_>],
        add_on: &mut AddOn,
    ) -> Result<bool, String> {
        let url = source.at("repoURL").required_text()?;
        match source.at("chart").text()? {
            None if !url.starts_with("oci://") => return self.read_folder(fleet, source, sources, add_on),
            None if source.at("helm").peek().is_null()
                || source.at("path").text()?.is_some_and(|it| it != ".") =>
            {
                return Err(
                    "it reads manifests from a registry; write its Package with `source.oci`".to_owned()
                );
            }
            chart => {
                let version = source.at("targetRevision").text()?.unwrap_or_default();
                let url = self.argo.clusters.settle(url, &add_on.seeds)?.unwrap_or(symbol::untyped(url));
                add_on.spec["source"]["helm"] =
                    self.argo.chart(fleet, &url, chart.unwrap_or_default(), version)?;
            }
        }
        self.read_helm(fleet, &source.at("helm"), None, sources, add_on).map(|()| true)
    }
}
