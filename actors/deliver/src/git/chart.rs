//! A chart in Git, with the dependencies that `helm dependency build` would give it.

use std::path::Path;

use serde::{Deserialize, Serialize};
use sower_proto::{HelmSource, PackageSource, VersionRange, loose_version};

use super::{Tree, staged::Files, tree::join};
use crate::{
    Failure, chart_archive,
    fetch::{self, Credentials},
    limits, off_thread,
    render::invalid,
    yaml,
};

pub(super) const FILE: &str = "Chart.yaml";
/// Charts that name one another by `file://` go no deeper.
const DEEPEST: usize = 8;
const MOST_DOWNLOADS: usize = 100;

/// Chart.yaml and Chart.lock, and their older forms.
#[derive(Deserialize)]
struct Dependencies {
    dependencies: Option<Vec<Dependency>>,
}

#[derive(Clone, Deserialize)]
struct Dependency {
    name: String,
    version: Option<String>,
    repository: Option<String>,
}

/// A dependency in a registry or a chart repository.
#[derive(PartialEq, Serialize)]
pub(super) struct Download {
    /// The `charts/` folder that it goes into.
    into: String,
    name: String,
    version: String,
    repository: String,
}

/// The files of the chart in `folder` with its local dependencies, and the others.
pub(super) fn stage(tree: &Tree, folder: &str) -> Result<(Files, Vec<Download>), Failure> {
    let mut chart = Stager { tree, files: Files::new(), downloads: Vec::new(), size: 0 };
    chart.add(folder, "", 0)?;
    Ok((chart.files, chart.downloads))
}

struct Stager<'a> {
    tree: &'a Tree,
    files: Files,
    downloads: Vec<Download>,
    size: usize,
}

impl Stager<'_> {
    /// Puts the chart in `folder` at `place` in the archive.
    fn add(&mut self, folder: &str, place: &str, depth: usize) -> Result<(), Failure> {
        let about = |file: &str, why: String| invalid(format!("{}: {why}", join(folder, file)));
        let own = self.tree.file(&join(folder, ".helmignore"))?.map(|bytes| yaml::text(&bytes)).transpose();
        let rules = own.and_then(|own| {
            chart_archive::ignored(Path::new(""), &own.unwrap_or_default()).map_err(|it| it.to_string())
        });
        let rules = rules.map_err(|why| about(".helmignore", why))?;
        let mut files =
            self.tree.files(folder, &|path, is_folder| !rules.matched(path, is_folder).is_ignore())?;
        let (locked, into) =
            (self.listed(folder, &["Chart.lock", "requirements.lock"])?, join(place, "charts"));
        let mut local = Vec::new();

        for dependency in self.listed(folder, &[FILE, "requirements.yaml"])? {
            let (name, repository) = (&dependency.name, dependency.repository.clone().unwrap_or_default());
            let fault = |why: &str| about(FILE, format!("the dependency {name} {why}"));
            let (version, range) = dependency.wanted(&locked).map_err(|why| fault(&why))?;
            let archived = |path: &str| {
                loose_version(path.strip_prefix(&format!("charts/{name}-"))?.strip_suffix(".tgz")?)
            };
            let is_vendored = files.contains_key(&format!("charts/{name}/{FILE}"))
                || files.keys().filter_map(|path| archived(path)).any(|version| range.allows(&version));
            match repository.split_once("://") {
                Some(("file", _)) if depth == DEEPEST => {
                    return Err(fault("depends on itself, or is nested too deeply"));
                }
                Some(("file", path)) if path.starts_with('/') => {
                    return Err(fault("is outside the repository"));
                }
                Some(("file", path)) => local.push(
                    self.tree
                        .folder(&join(folder, path))
                        .map_err(|why| fault(&format!("cannot be read: {why}")))?,
                ),
                _ if is_vendored || repository.is_empty() => continue,
                Some(("http" | "https" | "oci", _)) => {
                    let download = Download { into: into.clone(), name: name.clone(), version, repository };
                    self.downloads.extend((!self.downloads.contains(&download)).then_some(download));
                }
                _ => {
                    return Err(fault(
                        "needs the URL of its repository; a name such as @stable means nothing here",
                    ));
                }
            }
            // As for helm, an archive of another version gives way.
            files.retain(|path, _| archived(path).is_none());
        }
        if self.downloads.len() > MOST_DOWNLOADS {
            return Err(about(FILE, format!("a chart may have {MOST_DOWNLOADS} dependencies to download")));
        }
        self.size += files.iter().map(|(path, content)| path.len() + content.len()).sum::<usize>();
        self.files.extend(files.into_iter().map(|(path, content)| (join(place, &path), content)));
        limits::UNPACKED_CHART.check(self.size).and(limits::FILES.check(self.files.len()))?;

        local.sort();
        local.dedup();
        let own_charts = join(folder, "charts");
        let elsewhere =
            local.iter().filter(|path| path.rsplit_once('/').is_none_or(|(above, _)| above != own_charts));
        elsewhere
            .enumerate()
            .try_for_each(|(number, path)| self.add(path, &format!("{into}/local-{number}"), depth + 1))
    }

    /// The dependencies in those of `names` that `folder` has.
    fn listed(&self, folder: &str, names: &[&str]) -> Result<Vec<Dependency>, Failure> {
        let mut all = Vec::new();
        for path in names.iter().map(|name| join(folder, name)) {
            let read =
                self.tree.file(&path)?.map(|bytes| yaml::typed::<Option<Dependencies>>(&bytes)).transpose();
            all.extend(
                read.map_err(|why| invalid(format!("{path}: {why}")))?
                    .flatten()
                    .and_then(|it| it.dependencies),
            );
        }
        Ok(all.concat())
    }
}

impl Dependency {
    /// Its version by the lock file, if there is one, and else its range. That comes as text and parsed.
    fn wanted(&self, locked: &[Self]) -> Result<(String, VersionRange), String> {
        let parse = |text: &str| {
            text.parse::<VersionRange>()
                .map(|range| (text.to_owned(), range))
                .map_err(|why| format!("has no sound version: {why}"))
        };
        let own = parse(self.version.as_deref().filter(|it| !it.is_empty()).unwrap_or("*"))?;
        let is_remote =
            self.repository.as_deref().is_some_and(|it| it.contains("://") && !it.starts_with("file://"));
        if locked.is_empty() || !is_remote {
            return Ok(own);
        }
        let place = |it: &Self| it.repository.as_deref().unwrap_or_default().trim_end_matches('/').to_owned();
        let same = locked.iter().filter(|it| it.name == self.name && place(it) == place(self));
        let mut versions = same.filter_map(|it| it.version.as_deref());
        let fitting = versions.find(|it| loose_version(it).is_some_and(|version| own.1.allows(&version)));
        parse(fitting.ok_or("is not as the lock file has it; run `helm dependency update`")?)
    }
}

/// The archive of `files` with `downloads`.
pub(super) async fn build(
    mut files: Files,
    downloads: &[Download],
    secrets: &Credentials,
) -> Result<Vec<u8>, Failure> {
    let mut size = 0;
    for (number, Download { into, name, version, repository }) in downloads.iter().enumerate() {
        let mut helm = HelmSource { version: Some(version.clone()), ..HelmSource::default() };
        if repository.starts_with("oci://") {
            helm.oci = Some(format!("{}/{name}", repository.trim_end_matches('/')));
        } else {
            (helm.repository, helm.chart) = (Some(repository.clone()), Some(name.clone()));
        }
        let source = PackageSource { helm: Some(helm), ..PackageSource::default() };
        let fetched = fetch::fetch(&source, &secrets.for_dependency(repository)?, None).await;
        let archive = fetched.map_err(|failure| failure.about(&format!("the dependency {name}")))?;
        let archive = archive.map(|it| it.content).unwrap_or_default();
        size += archive.len();
        limits::ARCHIVE.check(size)?;
        files.insert(format!("{into}/download-{number}.tgz"), archive.into());
    }
    off_thread(move || chart_archive::pack(&files)).await.map_err(invalid)
}
