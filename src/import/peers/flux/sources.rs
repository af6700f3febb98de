//! The files that Flux gets from Git, or copies together from there.

use ignore::gitignore::GitignoreBuilder;
use serde_json::{Value, json};
use sower_deliver::git::Node;

use super::{Applied, Flux, SYSTEM};
use crate::import::{
    fields::Field,
    peers::{
        Fleet,
        checkout::{Files, Remote, below, join},
        items, kind, text,
    },
};
use crate::input::checkout::place;

/// What Flux leaves out of each repository, as far as it could be taken for manifests.
const IGNORED: &str = ".git*\n.circleci/\n.travis.yml\nappveyor.yml\n.drone.yml\n\
    cloudbuild.yaml\ncodeship-*.yml\n.goreleaser.yml\n.sops.yaml\n.flux.yaml";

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
    pub(super) fn remote(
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
                    "sower cannot build what is in a {other}; point it at a \
                         GitRepository with those files, and import it in a checkout"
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
}
