//! Lets Installations that share an object change it together. Without this, each would wait for the other.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::{ObjectId, record::Entry};

/// By field manager: the content that it would give each object that it was refused.
#[derive(Default)]
pub struct Intents(Mutex<HashMap<String, HashMap<ObjectId, Option<String>>>>);

impl Intents {
    pub(super) fn note(&self, manager: &str, entry: &Entry) {
        self.0.lock().entry(manager.to_owned()).or_default().insert(entry.id.clone(), entry.content.clone());
    }

    pub(super) fn agrees(&self, manager: &str, entry: &Entry) -> bool {
        self.0.lock().get(manager).and_then(|refused| refused.get(&entry.id)) == Some(&entry.content)
    }

    pub(super) fn clear(&self, manager: &str) {
        self.0.lock().remove(manager);
    }
}
