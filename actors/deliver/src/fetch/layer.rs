//! Reads the manifests out of an OCI layer.

use std::{collections::BTreeMap, io::Read};

use super::failed;
use crate::{Failure, gzip, limits, yaml};

/// The layer's manifests as one text, gzipped.
pub(super) fn manifests(layer: &[u8]) -> Result<Vec<u8>, Failure> {
    let plain = if gzip::is_packed(layer) { gzip::unpack(layer, limits::RENDERED)? } else { layer.to_vec() };
    let is_tar = plain.get(257..262) == Some(b"ustar");
    let files = if is_tar { files(&plain) } else { Ok([("the layer".to_owned(), plain)].into()) };
    let files = files.map_err(|error| failed(format!("the layer is a damaged tar archive: {error}")))?;
    let texts =
        files.iter().map(|(name, bytes)| yaml::text(bytes).map_err(|why| failed(format!("{name}: {why}"))));
    Ok(gzip::pack(texts.collect::<Result<Vec<_>, _>>()?.join("\n---\n").as_bytes()))
}

fn files(archive: &[u8]) -> std::io::Result<BTreeMap<String, Vec<u8>>> {
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for entry in tar::Archive::new(archive).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        if entry.header().entry_type().is_file() && yaml::is_manifest_file(&path) {
            entry.read_to_end(files.entry(path.display().to_string()).or_default())?;
        }
    }
    Ok(files)
}
