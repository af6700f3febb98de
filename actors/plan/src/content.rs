//! What one seed takes from a revision that has something for each seed.

use std::collections::BTreeSet;

use sower_proto::{
    Candidate, FileValues, InstallationSpec, Release, ReleaseContent, Seed, clean_path, condition::Verdict,
    digest, placeholder, reconciling, stalled,
};

use crate::{
    Index, PackageInfo, RevisionInfo, expand,
    index::contents::{Choice, Choices, Contents},
    store::StoreExt,
};

/// What `contents` have for `seed`, which `overlays` select, and the placeholders in that.
pub(crate) fn choose<'a>(
    revision: &RevisionInfo,
    contents: &'a Contents,
    overlays: &[usize],
    seed: &Seed,
) -> Result<(ReleaseContent, Vec<&'a String>), Verdict> {
    let choices = contents.source_for(overlays).ok_or_else(PackageInfo::no_revision)?;
    let source = choices.for_seed(seed)?.map_err(|at| match &choices.repository {
        Some(repository) => stalled!(InvalidPackage, "Repository {repository} has no folder {at}"),
        None => reconciling!(WaitingForRevision, "waiting for version {at} to be fetched"),
    })?;
    let (mut values_files, mut placeholders) = (Vec::new(), Vec::from_iter(&source.placeholders));
    for (&entry, choices) in &contents.files {
        match choices.for_seed(seed).map_err(|why| why.about("valuesFrom"))? {
            Ok(file) => {
                let per_seed = placeholder::is_in(&choices.written);
                values_files.push(FileValues { entry, digest: file.digest.clone(), per_seed });
                placeholders.extend(&file.placeholders);
            }
            Err(_) if revision.values_from[entry].optional => {}
            Err(at) => {
                let repository = choices.repository.as_deref().unwrap_or_default();
                return Err(stalled!(
                    InvalidPackage,
                    "valuesFrom: Repository {repository} has no file {at}; add it, or make the entry optional"
                ));
            }
        }
    }
    // What only some seeds get is left out. Otherwise an edit for them would bring a rejected chart past the canaries.
    let shared_files: Vec<_> = values_files.iter().filter(|file| !file.per_seed).collect();
    let shared_source = (!choices.written.contains("${seed.name}")).then_some(&source.digest);
    let own_overlays: Vec<_> = overlays.iter().map(|place| &contents.overlays[*place]).collect();
    let content = ReleaseContent {
        shared: digest(&(&contents.settings, shared_source, shared_files)),
        settings: digest(&(&contents.settings, own_overlays)),
        source: source.digest.clone(),
        values_files,
    };
    Ok((content, placeholders))
}

impl Choices {
    /// The inner error is the path or the version that `seed` asks for, where there is nothing.
    fn for_seed(&self, seed: &Seed) -> Result<Result<&Choice, String>, Verdict> {
        let mut at = expand::text(&self.written, seed)?;
        if self.repository.is_some() {
            at = clean_path(&at)
                .ok_or_else(|| stalled!(InvalidPackage, "{at} leads out of the repository"))?;
        }
        // What is behind a submodule or a faulty link must not count as left out.
        let mut above = at.match_indices('/').filter_map(|(end, _)| self.found.get(&at[..end]));
        match self.found.get(&at).or_else(|| above.find(|found| found.is_err())) {
            Some(Ok(choice)) => Ok(Ok(choice)),
            Some(Err(fault)) => Err(stalled!(InvalidPackage, "{fault}")),
            None => Ok(Err(at)),
        }
    }
}

/// Whether `revision` has for `seed` just what `release` has from its own.
pub(crate) fn is_same_in(revision: &RevisionInfo, release: &Release, seed: &Seed) -> bool {
    let now = || {
        let overlays = revision.overlays_of(seed).ok()?;
        Some(choose(revision, revision.contents.as_ref()?, &overlays, seed).ok()?.0)
    };
    release.content.is_some() && release.content == now()
}

impl RevisionInfo {
    /// The places of the overlays that select `seed`.
    pub(crate) fn overlays_of(&self, seed: &Seed) -> Result<Vec<usize>, Verdict> {
        let mut overlays = Vec::new();
        for (place, (selector, _)) in self.overlays.iter().enumerate() {
            let selects = selector.matches(seed.metadata.labels.as_ref());
            overlays.extend(
                selects.map_err(|why| stalled!(InvalidSelector, "overlays: {why}"))?.then_some(place),
            );
        }
        Ok(overlays)
    }
}

/// `wanted`, under the revision by which `spec` has that content already, if it does. So a change for other seeds is no
/// release here, and does not bring back one that was rejected.
pub(crate) fn as_known(spec: &InstallationSpec, mut wanted: Candidate, index: &Index) -> Candidate {
    let known = spec
        .releases()
        .filter(|release| release.content.is_some() && index.revisions.read(&release.revision).is_some());
    // An override's values are laid over whichever release it has.
    let with_override =
        |known: &Release| Release { seed_values: wanted.release.seed_values.clone(), ..known.clone() };
    if let Some(like) = known.map(with_override).find(|release| release.is_like(&wanted.release)) {
        wanted.release = like;
    }
    wanted
}

impl PackageInfo {
    /// The chart versions that the Seeds in `index` ask for by placeholders, each with the overlay that has those.
    pub fn versions_asked(&self, index: &Index) -> BTreeSet<(Option<usize>, String)> {
        let mut asked = BTreeSet::new();
        for seed in index.seeds.readable().take_while(|_| !self.versions.is_empty()) {
            let labels = seed.metadata.labels.as_ref();
            let own = self.versions.iter().rfind(|version| version.selector.matches(labels) == Ok(true));
            let own = own.filter(|version| placeholder::is_in(&version.written));
            asked.extend(own.and_then(|it| Some((it.overlay, expand::text(&it.written, seed).ok()?))));
        }
        asked
    }
}
