//! Installations as compressed JSON, which takes a twentieth of the memory.

use std::sync::Arc;

use imbl::OrdMap;
use lz4_flex::block::{compress_with_dict, decompress_with_dict};
use sower_proto::Installation;

use crate::store::{Entry, Unreadable};

#[derive(Debug)]
pub(super) struct Packed {
    bytes: Box<[u8]>,
    length: usize,
    dictionary: Arc<[u8]>,
}

/// By Package: the JSON of one of its Installations. The others differ from that in little.
#[derive(Clone, Debug, Default)]
pub(super) struct Dictionaries(OrdMap<String, Arc<[u8]>>);

impl Dictionaries {
    pub(super) fn pack(&mut self, entry: &Entry<Installation>) -> Entry<Packed> {
        let installation = entry.as_ref().map_err(Arc::clone)?;
        let json = serde_json::to_vec(&**installation).expect("it was read from JSON");
        let with = |dictionary: Arc<[u8]>| Packed {
            bytes: compress_with_dict(&json, &dictionary).as_slice().into(),
            length: json.len(),
            dictionary,
        };
        let package = installation.spec.wanted().map_or("", |release| &release.package);
        // One that is unlike the dictionary takes its place, since the next are likely to be like it.
        let packed = self.0.get(package).cloned().map(with).filter(|it| it.bytes.len() < json.len() / 4);
        Ok(Arc::new(packed.unwrap_or_else(|| {
            let packed = with(json.as_slice().into());
            self.0.insert(package.to_owned(), packed.dictionary.clone());
            packed
        })))
    }

    pub(super) fn forget(&mut self, package: &str) {
        self.0.remove(package);
    }
}

pub(super) fn unpack(entry: &Entry<Packed>) -> Entry<Installation> {
    let Packed { bytes, length, dictionary } = &**entry.as_ref().map_err(Arc::clone)?;
    let json = decompress_with_dict(bytes, *length, dictionary).expect("it was packed with this dictionary");
    let unreadable =
        |error: serde_json::Error| Unreadable { error: error.to_string(), ..Unreadable::default() };
    serde_json::from_slice(&json).map(Arc::new).map_err(|error| unreadable(error).into())
}
