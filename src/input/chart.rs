//! Packs a chart's folder.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use ignore::WalkBuilder;
use sower_deliver::chart_archive;

/// The folder as a .tgz file, less what `.helmignore` names.
pub(super) fn pack(folder: &Path) -> anyhow::Result<Vec<u8>> {
    let own_rules = folder.join(".helmignore");
    let own = if own_rules.is_file() {
        super::text(&own_rules, &super::bytes(&own_rules)?)?
    } else {
        String::new()
    };
    let rules = chart_archive::ignored(folder, &own).with_context(|| own_rules.display().to_string())?;
    let files = files(folder, move |path, is_folder| !rules.matched(path, is_folder).is_ignore())?;
    let files = files.iter().map(|file| Ok((file.strip_prefix(folder)?, super::bytes(file)?)));
    Ok(chart_archive::pack(files.collect::<anyhow::Result<Vec<_>>>()?)?)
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
