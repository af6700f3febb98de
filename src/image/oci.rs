//! The OCI image format. Nothing in it tells the time, the user or the machine of a build.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
};

use anyhow::bail;
use flate2::{Compression, write::GzEncoder};
use oci_client::{
    Reference,
    manifest::{
        IMAGE_CONFIG_MEDIA_TYPE, IMAGE_LAYER_GZIP_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE,
        OCI_IMAGE_MEDIA_TYPE,
    },
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{Builder, EntryType, Header};

/// What is at one path of an image. Root owns it all.
pub(super) enum Entry {
    File(Vec<u8>),
    Program(Vec<u8>),
    Link(String),
    /// Anyone may write in it.
    SharedFolder,
}

/// This machine's, as OCI names it and as ELF numbers it.
pub(super) fn architecture() -> anyhow::Result<(&'static str, u16)> {
    match (std::env::consts::OS, std::env::consts::ARCH) {
        ("linux", "x86_64") => Ok(("amd64", 62)),
        ("linux", "aarch64") => Ok(("arm64", 183)),
        _ => bail!("an image is made of this machine's programs, so that takes Linux on amd64 or arm64"),
    }
}

pub(super) struct Blob {
    pub(super) digest: String,
    pub(super) bytes: Vec<u8>,
}

impl Blob {
    fn new(bytes: impl Into<Vec<u8>>) -> Self {
        let bytes = bytes.into();
        Self { digest: format!("sha256:{}", hex::encode(Sha256::digest(&bytes))), bytes }
    }

    fn descriptor(&self, media_type: &str) -> Value {
        json!({"mediaType": media_type, "digest": self.digest, "size": self.bytes.len()})
    }

    fn path(&self) -> String {
        format!("blobs/{}", self.digest.replace(':', "/"))
    }
}

/// An image of one layer, as a registry holds it.
pub struct Packed {
    pub(super) layer: Blob,
    pub(super) config: Blob,
    pub(super) manifest: Blob,
}

impl Packed {
    pub(super) fn new(files: &BTreeMap<String, Entry>, config: &Value) -> anyhow::Result<Self> {
        let tar = Blob::new(layer(files)?);
        let mut gzip = GzEncoder::new(Vec::new(), Compression::new(3));
        gzip.write_all(&tar.bytes)?;
        let layer = Blob::new(gzip.finish()?);
        let config = json!({
            "architecture": architecture()?.0,
            "os": "linux",
            "config": config,
            "rootfs": {"type": "layers", "diff_ids": [tar.digest]},
        });
        let config = Blob::new(config.to_string());
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": OCI_IMAGE_MEDIA_TYPE,
            "config": config.descriptor(IMAGE_CONFIG_MEDIA_TYPE),
            "layers": [layer.descriptor(IMAGE_LAYER_GZIP_MEDIA_TYPE)],
        });
        Ok(Self { layer, config, manifest: Blob::new(manifest.to_string()) })
    }

    /// The digest that a registry knows it by.
    pub fn digest(&self) -> &str {
        &self.manifest.digest
    }

    /// Writes a tar that is both an OCI layout and what `docker save` gives, so that every tool loads it.
    pub fn write_archive(&self, name: &Reference, to: impl Write) -> io::Result<()> {
        let mut manifest = self.manifest.descriptor(OCI_IMAGE_MEDIA_TYPE);
        manifest["annotations"] = json!({"io.containerd.image.name": name.whole(), "org.opencontainers.image.ref.name": name.tag()});
        let lists = [
            ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
            (
                "index.json",
                json!({"schemaVersion": 2, "mediaType": OCI_IMAGE_INDEX_MEDIA_TYPE, "manifests": [manifest]}),
            ),
            (
                "manifest.json",
                json!([{"Config": self.config.path(), "RepoTags": [name.whole()], "Layers": [self.layer.path()]}]),
            ),
        ];
        let mut archive = Builder::new(to);
        for (path, list) in lists {
            append(&mut archive, path, EntryType::Regular, 0o644, list.to_string().as_bytes())?;
        }
        for blob in [&self.manifest, &self.config, &self.layer] {
            append(&mut archive, &blob.path(), EntryType::Regular, 0o644, &blob.bytes)?;
        }
        archive.into_inner()?.flush()
    }
}

fn layer(files: &BTreeMap<String, Entry>) -> io::Result<Vec<u8>> {
    let mut tar = Builder::new(Vec::new());
    let folders: BTreeSet<_> =
        files.keys().flat_map(|path| path.match_indices('/').map(|(at, _)| &path[..at])).collect();
    for folder in folders {
        append(&mut tar, folder, EntryType::Directory, 0o755, &[])?;
    }
    for (path, entry) in files {
        match entry {
            Entry::File(bytes) => append(&mut tar, path, EntryType::Regular, 0o644, bytes)?,
            Entry::Program(bytes) => append(&mut tar, path, EntryType::Regular, 0o755, bytes)?,
            Entry::SharedFolder => append(&mut tar, path, EntryType::Directory, 0o1777, &[])?,
            Entry::Link(target) => {
                tar.append_link(&mut header(EntryType::Symlink, 0o777, 0), path, target)?;
            }
        }
    }
    tar.into_inner()
}

fn append(
    tar: &mut Builder<impl Write>,
    path: &str,
    type_: EntryType,
    mode: u32,
    bytes: &[u8],
) -> io::Result<()> {
    tar.append_data(&mut header(type_, mode, bytes.len()), path, bytes)
}

fn header(type_: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(type_);
    header.set_mode(mode);
    header.set_size(size as u64);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}
