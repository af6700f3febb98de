//! Flux's sources: the files that a Kustomization builds, and the chart of a HelmRelease.

use ignore::gitignore::GitignoreBuilder;
use serde_json::{Value, json};
use sower_deliver::git::Node;

use super::{Applied, Flux, SYSTEM};
use crate::import::{
    fields::Field,
    peers::{
        AddOn, Fleet,
        add_on::{Layer, chart_source},
        checkout::{Files, Remote, below, join},
        items, kind, text,
    },
};
use crate::input::checkout::place;

/// What Flux leaves out of each repository, as far as it could be taken for manifests.
const IGNORED: &str = ".git*\n.circleci/\n.travis.yml\nappveyor.yml\n.drone.yml\ncloudbuild.yaml\ncodeship-*.yml\n.goreleaser.yml\n.sops.yaml\n.flux.yaml";
const LOGIN: &str = "a username and a password";
const AUTHORITY: &str = "a ca.crt";

/// The files of one source.
pub(super) struct Artifact {
    pub(super) files: Files,
    remote: Remote,
    /// Each of its folders that is a copy, with the checkout's.
    copies: Vec<(String, String)>,
}

impl Artifact {
    /// The folder of the checkout that `path` is a copy of.
    pub(super) fn folder(&self, path: &str) -> Option<(Remote, String)> {
        let original = |(copy, original): &(String, String)| {
            join(original, std::path::Path::new(path).strip_prefix(copy).ok()?.to_str()?).ok()
        };
        Some((self.remote.clone(), self.copies.iter().rev().find_map(original)?))
    }
}

/// What a GitRepository names, in which `path` is read. `secret` gives the hub's name for a Secret with some content.
pub(in super::super) fn git_remote(
    fleet: &mut Fleet,
    source: &Value,
    path: &str,
    secret: impl Fn(&mut Fleet, &Field<'_>, &str) -> Result<Option<String>, String>,
) -> Result<Remote, String> {
    let spec = Field::root(source).at("spec");
    spec.at("include").refuse("sower joins no repositories; give each its own add-ons")?;
    spec.at("recurseSubmodules").refuse("sower fetches no submodules; give each a Repository")?;
    spec.at("proxySecretRef")
        .refuse("sower takes its proxy from its own environment; set that, and take this out")?;
    let given = &spec.peek()["ref"];
    let reference = match ["commit", "name", "semver", "tag", "branch"]
        .into_iter()
        .find(|key| !text(&given[key], "").is_empty())
    {
        Some("name") => fleet.git.reference(text(given, "/name"))?,
        Some(key) => json!({key: given[key]}),
        None => json!({"branch": "master"}),
    };
    let login =
        secret(fleet, &spec.at("secretRef"), "a username and a password, or an identity and known_hosts")?;
    let signers = secret(fleet, &spec.at("verify.secretRef"), "the signers' keys")?;
    let more =
        json!({"ref": reference, "secretName": login, "verify": signers.map(|it| json!({"secretName": it}))});
    let url = spec.at("url").required_text()?;
    Ok(Remote { url: url.to_owned(), is_checkout: fleet.git.is_checkout(url, &[path]), more })
}

impl Flux {
    fn generator_of(&self, reference: &Value, from: &Applied) -> Option<(&Applied, &Value)> {
        let namespace = reference["namespace"].as_str().unwrap_or(from.namespace());
        let generators = self
            .objects
            .iter()
            .filter(|it| kind(&it.value).1 == "ArtifactGenerator" && it.namespace() == namespace);
        generators
            .flat_map(|it| items(&it.spec()["artifacts"]).map(move |made| (it, made)))
            .find(|it| it.1["name"] == reference["name"])
    }

    pub(super) fn has_source(&self, object: &Applied) -> bool {
        let reference = &object.spec()["sourceRef"];
        reference["name"] == SYSTEM
            || self.find(text(reference, "/kind"), reference, object).is_some()
            || self.generator_of(reference, object).is_some()
    }

    /// The GitRepository that `reference` names, in which `path` is read. That of the bootstrap may be in no file.
    fn remote(
        &self,
        fleet: &mut Fleet,
        reference: &Value,
        from: &Applied,
        path: &str,
    ) -> Result<Remote, String> {
        let is_bootstraps = reference["name"] == SYSTEM && !fleet.git.files.is_empty();
        let Some(source) = self.find("GitRepository", reference, from) else {
            let missing = || {
                format!("GitRepository {} is not among the files; import it too", text(reference, "/name"))
            };
            return is_bootstraps
                .then(|| Remote { is_checkout: true, ..Remote::default() })
                .ok_or_else(missing);
        };
        source.check(&[])?;
        let secret = |fleet: &mut Fleet, reference: &Field<'_>, content: &str| {
            self.secret(fleet, reference, source, content)
        };
        let mut remote = git_remote(fleet, &source.value, path, secret)?;
        // Where the bootstrap says which repository the checkout is, there is nothing to guess.
        let own = json!({"name": SYSTEM, "namespace": SYSTEM});
        if self.find("Kustomization", &own, from).is_some() && !fleet.git.files.is_empty() {
            let is_the_same = |it: &Applied| place(text(it.spec(), "/url")) == place(&remote.url);
            remote.is_checkout = fleet.git.is_checkout(&remote.url, &[])
                || self.find("GitRepository", &own, from).is_some_and(is_the_same);
        }
        remote.is_checkout |= is_bootstraps;
        Ok(remote)
    }

    pub(super) fn artifact(
        &self,
        fleet: &mut Fleet,
        reference: &Value,
        from: &Applied,
        path: &str,
    ) -> Result<Artifact, String> {
        match text(reference, "/kind") {
            "GitRepository" => {}
            "ExternalArtifact" => return self.generated(fleet, reference, from),
            other => {
                return Err(format!(
                    "sower cannot build what is in a {other}; point it at a GitRepository with those files, and import it in a checkout"
                ));
            }
        }
        let remote = self.remote(fleet, reference, from, path)?;
        if !remote.is_checkout {
            return Err(
                "its folder is in a repository that is not among the paths; import it in a checkout of that"
                    .to_owned(),
            );
        }
        let own = self.find("GitRepository", reference, from).and_then(|it| it.spec()["ignore"].as_str());
        let mut lists = vec![("", own.map_or(IGNORED, |_| "").to_owned())];
        for (path, node) in &fleet.git.files {
            if let (Some(folder), Node::File(content)) = (path.strip_suffix(".sourceignore"), node) {
                lists.push((folder, String::from_utf8_lossy(content).into_owned()));
            }
        }
        lists.push(("", own.unwrap_or_default().to_owned()));
        let mut files = fleet.git.files.clone();
        let compile = |(folder, list): &(&str, String)| {
            let mut rules = GitignoreBuilder::new(".");
            list.lines().try_for_each(|line| rules.add_line(None, line.trim()).map(drop))?;
            Ok(((*folder).to_owned(), rules.build()?))
        };
        let lists = lists
            .iter()
            .map(compile)
            .collect::<Result<Vec<_>, ignore::Error>>()
            .map_err(|error| error.to_string())?;
        files.retain(|path, _| {
            let verdicts = lists.iter().filter_map(|(folder, rules)| {
                Some(rules.matched_path_or_any_parents(path.strip_prefix(folder)?, false))
            });
            !verdicts.rev().find(|it| !it.is_none()).is_some_and(|it| it.is_ignore())
        });
        Ok(Artifact { files, remote, copies: vec![Default::default()] })
    }

    /// What an ArtifactGenerator copies together, from whole folders and single files of the checkout.
    fn generated(&self, fleet: &mut Fleet, reference: &Value, from: &Applied) -> Result<Artifact, String> {
        let (generator, made) = self
            .generator_of(reference, from)
            .ok_or("no ArtifactGenerator among the files makes its source; import that too")?;
        let mut artifact = Artifact { files: Files::new(), remote: Remote::default(), copies: Vec::new() };
        for copy in items(&made["copy"]) {
            let (alias, pattern) =
                text(copy, "/from").trim_start_matches('@').split_once('/').unwrap_or_default();
            let (to, is_contents) =
                (text(copy, "/to").trim_start_matches("@artifact/"), pattern.ends_with("**"));
            let path = join("", pattern.trim_end_matches("**"))?;
            let source = items(&generator.spec()["sources"])
                .find(|it| it["alias"] == alias && it["kind"] == "GitRepository");
            let is_simple = !path.contains(['*', '?', '[', '{'])
                && copy["exclude"].is_null()
                && copy["strategy"].as_str().is_none_or(|it| it == "Overwrite");
            let source = source.filter(|_| is_simple).ok_or(
                "its ArtifactGenerator does more than copy folders of Git; point it at the GitRepository",
            )?;
            let whole = self.artifact(fleet, source, generator, &path)?;
            let is_into = !is_contents && (to.is_empty() || to.ends_with('/'));
            let to = join(to, if is_into { path.rsplit('/').next().unwrap_or_default() } else { "" })?;
            for (name, node) in below(&whole.files, &path).chain(whole.files.get(&path).map(|it| ("", it))) {
                artifact.files.insert(join(&to, name)?, node.clone());
            }
            artifact.copies.push((to, path));
            artifact.remote = whole.remote;
        }
        Ok(artifact)
    }

    /// Sets the source of `add_on`, and gives the chart's further values files.
    pub(super) fn read_chart(
        &self,
        fleet: &mut Fleet,
        release: &Applied,
        spec: &Field<'_>,
        add_on: &mut AddOn,
    ) -> Result<Vec<Layer>, String> {
        let reference = spec.at("chartRef").take();
        if reference.is_null() {
            spec.at("chart.metadata").take();
            return self.read_chart_spec(fleet, release, &spec.at("chart.spec"), add_on);
        }
        let source = self.source(reference, release)?;
        let own = Field::root(&source.value).at("spec");
        match text(reference, "/kind") {
            "HelmChart" => return self.read_chart_spec(fleet, source, &own, add_on),
            "OCIRepository" => {}
            other => {
                return Err(format!("sower reads no chart from a {other}; name it where that has it from"));
            }
        }
        own.at("ref.semverFilter").refuse("sower filters no tags; narrow the range")?;
        let [digest, range, tag] = ["digest", "semver", "tag"].map(|key| own.at("ref").at(key).text());
        let mut helm = match (digest?.or(range?), own.at("url").required_text()?) {
            (Some(version), url) => chart_source(url, "", version)?,
            (None, url) => {
                json!({"oci": format!("{}:{}", text(&chart_source(url, "", "")?, "/oci"), tag?.unwrap_or("latest"))})
            }
        };
        self.read_access(fleet, source, &own, &mut helm, add_on)?;
        self.read_verify(fleet, source, &own.at("verify"), &mut helm)?;
        add_on.spec["source"]["helm"] = helm;
        add_on.notes.push(
            "Flux adds the digest of an OCIRepository to the chart's version, and sower does not; if `sower plan --diff` shows only labels \
             with that version, set `adopt: Always`, which restarts the pods that have them"
                .to_owned(),
        );
        Ok(Vec::new())
    }

    fn source(&self, reference: &Value, from: &Applied) -> Result<&Applied, String> {
        let (kind, name) = (text(reference, "/kind"), text(reference, "/name"));
        let source = self.find(kind, reference, from).ok_or_else(|| {
            format!("{kind} {name} is not among the files, or is in another namespace; import it too")
        })?;
        source.check(&[]).map(|()| source)
    }

    fn read_chart_spec(
        &self,
        fleet: &mut Fleet,
        from: &Applied,
        chart: &Field<'_>,
        add_on: &mut AddOn,
    ) -> Result<Vec<Layer>, String> {
        let (name, version) =
            (chart.at("chart").required_text()?, chart.at("version").text()?.unwrap_or_default());
        let reference = chart.at("sourceRef").take();
        let is_optional = chart.at("ignoreMissingValuesFiles").flag()? == Some(true);
        let files: Vec<_> =
            chart.at("valuesFile").text()?.into_iter().chain(chart.at("valuesFiles").texts()?).collect();
        let is_in_git = reference["kind"] == "GitRepository";
        // They take the place of the chart's own values, which sower always has first.
        let own = join(if is_in_git { name } else { "" }, "values.yaml")?;
        let more = match files.split_first() {
            None => &[],
            Some((first, more)) if join("", first)? == own && (is_in_git || more.is_empty()) => more,
            _ => return Err("its valuesFiles are inside its chart, or replace the chart's own values; put them into `values`".to_owned()),
        };
        add_on.pass_over(
            &chart.at("interval"),
            "sower looks for a new version every 10 minutes; the source's `interval` changes that",
        );
        let follows_commits = chart.at("reconcileStrategy").text()? == Some("Revision");
        if is_in_git {
            let remote = self.remote(fleet, reference, from, name)?;
            let repository = fleet.git.repository(&remote, &mut add_on.notes)?;
            add_on.spec["source"]["git"] = json!({"repository": repository, "path": join("", name)?});
            add_on.notes.push(match follows_commits {
                true => "Flux adds the commit to the chart's version, and sower does not; `sower plan --diff` shows the labels that have it",
                false => "Flux releases a chart in Git when its version changes, and sower at any change to its files; commit with care",
            }.to_owned());
            let entry = |path: &&str| {
                let mut entry = json!({"repository": repository, "path": join("", path)?});
                is_optional.then(|| entry["optional"] = true.into());
                Ok(Layer::From(entry))
            };
            return more.iter().map(entry).collect();
        }
        if reference["kind"] != "HelmRepository" {
            return Err(format!(
                "sower reads no chart from a {}; publish it to a registry",
                text(reference, "/kind")
            ));
        }
        let source = self.source(reference, from)?;
        let own = Field::root(&source.value).at("spec");
        let mut helm = chart_source(own.at("url").required_text()?, name, version)?;
        self.read_access(fleet, source, &own, &mut helm, add_on)?;
        self.read_verify(fleet, from, &chart.at("verify"), &mut helm)?;
        add_on.spec["source"]["helm"] = helm;
        Ok(Vec::new())
    }

    fn read_access(
        &self,
        fleet: &mut Fleet,
        source: &Applied,
        spec: &Field<'_>,
        helm: &mut Value,
        add_on: &mut AddOn,
    ) -> Result<(), String> {
        self.secret(fleet, &spec.at("secretRef"), source, LOGIN)?
            .inspect(|it| helm["pullSecret"] = (**it).into());
        self.secret(fleet, &spec.at("certSecretRef"), source, AUTHORITY)?
            .inspect(|it| helm["caSecret"] = (**it).into());
        if spec.at("insecure").flag()? == Some(true) {
            helm["plainHttp"] = true.into();
        }
        let mut own = AddOn::default();
        if spec.at("provider").text()? != Some("generic") {
            own.pass_over(&spec.at("provider"), "run sower with --cloud-identity");
        }
        own.pass_over(&spec.at("serviceAccountName"), "give the source a pullSecret");
        own.pass_over(&spec.at("suspend"), "sower follows the source; name an exact version to stay");
        own.pass_over(&spec.at("interval"), "sower looks for a new version in a range every 10 minutes, and fetches a tag once; the source's `interval` changes that");
        for field in ["type", "layerSelector", "verify", "ref", "timeout"] {
            spec.at(field).take();
        }
        own.note_unread(spec, &[])?;
        add_on.notes.extend(own.notes.iter().map(|note| format!("of its {}, {note}", kind(&source.value).1)));
        Ok(())
    }

    /// An add-on that would lose its check of signatures is left out.
    fn read_verify(
        &self,
        fleet: &mut Fleet,
        from: &Applied,
        verify: &Field<'_>,
        helm: &mut Value,
    ) -> Result<(), String> {
        if verify.take().is_object() {
            let keys = self
                .secret(fleet, &verify.at("secretRef"), from, "cosign's public keys")?
                .filter(|_| verify.peek()["provider"] != "notation");
            helm["verify"]["secretName"] =
                keys.ok_or("it is verified without a cosign key; write its Package with `verify.keyless`, which needs a trusted root")?.into();
        }
        Ok(())
    }
}
