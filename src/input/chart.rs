//! Packs a chart's folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use flate2::{Compression, write::GzEncoder};
use ignore::{WalkBuilder, gitignore::GitignoreBuilder};

/// The folder as a .tgz file, less what `.helmignore` names. Unlike `helm package` it stores no times,
/// so the same files always give the same Package, and so the same revision.
pub(super) fn pack(folder: &Path) -> anyhow::Result<Vec<u8>> {
    let mut rules = GitignoreBuilder::new(folder);
    rules.add_line(None, "/templates/.?*")?.add_line(None, ".git/")?;
    let own_rules = folder.join(".helmignore");
    if own_rules.is_file() {
        for line in super::text(&own_rules, &super::bytes(&own_rules)?)?.lines() {
            rules.add_line(None, line.trim()).with_context(|| own_rules.display().to_string())?;
        }
    }
    let rules = rules.build()?;

    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::best()));
    for file in files(folder, move |path, is_folder| !rules.matched(path, is_folder).is_ignore())? {
        let content = super::bytes(&file)?;
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, Path::new("chart").join(file.strip_prefix(folder)?), &*content)?;
    }
    Ok(archive.into_inner()?.finish()?)
}

/// The files below `folder` that are `wanted`, by name. Links are followed, as helm does.
pub(super) fn files(
    folder: &Path,
    wanted: impl Fn(&Path, bool) -> bool + Send + Sync + 'static,
) -> anyhow::Result<Vec<PathBuf>> {
    let mut walk = WalkBuilder::new(folder);
    walk.standard_filters(false).follow_links(true).sort_by_file_name(Ord::cmp);
    walk.filter_entry(move |entry| wanted(entry.path(), entry.path().is_dir()));
    let mut files = Vec::new();
    for entry in walk.build() {
        match entry?.into_path() {
            path if path.is_file() => files.push(path),
            path if path.is_dir() => {}
            path => bail!("{} is neither a file nor a folder", path.display()),
        }
    }
    Ok(files)
}
