//! Whether a new seed would get an unproven change that only some seeds get, such as their environment's values file.
//! An origin does not show such a change.

use std::sync::Arc;

use sower_proto::{Installation, Release, ReleaseContent, digest};

/// One piece of a release's content, by its digest.
#[derive(PartialEq)]
enum Part<'a> {
    Source(&'a str),
    Settings(&'a str),
    File(usize, &'a str),
}

fn parts(content: &ReleaseContent) -> impl Iterator<Item = Part<'_>> {
    let files = content.values_files.iter().map(|file| Part::File(file.entry, &file.digest));
    [Part::Source(&content.source), Part::Settings(&content.settings)].into_iter().chain(files)
}

fn has(release: &Release, part: &Part<'_>) -> bool {
    release.content.iter().flat_map(parts).any(|own| own == *part)
}

/// An Installation that tries, waits for or has refused a part of what a new seed asks for.
pub(super) struct Doubt {
    pub(super) of: Arc<Installation>,
    /// Whether it has refused that very part.
    pub(super) is_refused: bool,
    /// The entry of `valuesFrom`, if that part is a file.
    pub(super) file: Option<usize>,
}

/// `peers` are the other Installations, each with its last good release.
pub(super) fn find(wanted: &Release, peers: &[(&Arc<Installation>, &Release)]) -> Option<Doubt> {
    let mut unproven =
        parts(wanted.content.as_ref()?).filter(|part| !peers.iter().any(|(_, good)| has(good, part)));
    unproven.find_map(|part| {
        peers.iter().find_map(|(peer, good)| {
            let asked = peer.spec.wanted().filter(|asked| asked.content != good.content)?;
            let is_shared = has(asked, &part);
            // Each seed's own folder has another digest, though all are built on one base.
            let may_share =
                matches!(part, Part::Source(_)) && !has(good, &Part::Source(&asked.content.as_ref()?.source));
            (is_shared || may_share).then(|| Doubt {
                of: Arc::clone(peer),
                is_refused: is_shared && peer.spec.rejected.contains(&digest(asked)),
                file: if let Part::File(entry, _) = part { Some(entry) } else { None },
            })
        })
    })
}
