//! Where in its file each part of a document stands.

use std::collections::BTreeMap;

/// The line of one value, and those of its fields or items.
#[derive(Clone, Debug, Default)]
pub struct Lines {
    /// From 1. For a field, that of its key.
    pub line: usize,
    /// By key, or by `[PLACE]`.
    pub(super) below: BTreeMap<String, Self>,
}

impl Lines {
    /// The line of the field at a path such as `spec.items[0].name`, or of the nearest above it that is
    /// there. `None` if not even its first step is.
    pub fn find(&self, path: &str) -> Option<usize> {
        let rest =
            |key: &str| path.strip_prefix(key).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
        // A key may have dots in it, so the longest that fits is meant.
        let (rest, below) = self.below.iter().rev().find_map(|(key, below)| Some((rest(key)?, below)))?;
        below.find(rest.trim_start_matches('.')).or(Some(below.line))
    }

    pub(super) fn take(&mut self, key: &str) -> Self {
        self.below.remove(key).unwrap_or(Self { line: self.line, below: BTreeMap::new() })
    }
}
