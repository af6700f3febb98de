//! Short ways to read an object's metadata.

use crate::{ObjectMeta, names};

/// What sower asks of nearly every object.
pub trait MetaExt {
    /// Its name. Empty if it has none.
    fn name(&self) -> &str;
    /// Its namespace. Empty if it has none.
    fn namespace(&self) -> &str;
    /// Whether it is being deleted.
    fn is_deleting(&self) -> bool;
    /// Whether sower's finalizer is on it.
    fn has_finalizer(&self) -> bool;
}

impl MetaExt for ObjectMeta {
    fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }

    fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    fn has_finalizer(&self) -> bool {
        self.finalizers.iter().flatten().any(|finalizer| finalizer == names::FINALIZER)
    }
}
