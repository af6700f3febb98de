//! Packs a chart's files. Unlike `helm package` it stores no times, so the same files always give the same archive.

use std::{io, path::Path};

use flate2::{Compression, write::GzEncoder};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// What is left out of the chart in `folder`, whose `.helmignore` has the text `own`.
pub fn ignored(folder: &Path, own: &str) -> Result<Gitignore, ignore::Error> {
    let mut rules = GitignoreBuilder::new(folder);
    for line in ["/templates/.?*", ".git/"].into_iter().chain(own.lines()) {
        rules.add_line(None, line.trim())?;
    }
    rules.build()
}

/// The .tgz file of `files`, each with its path in the chart.
pub fn pack(files: impl IntoIterator<Item = (impl AsRef<Path>, impl AsRef<[u8]>)>) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::best()));
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(content.as_ref().len() as u64);
        archive.append_data(&mut header, Path::new("chart").join(path), content.as_ref())?;
    }
    archive.into_inner()?.finish()
}
