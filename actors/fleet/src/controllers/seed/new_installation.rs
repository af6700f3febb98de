//! The object for an Installation that is planned.

use kube::ResourceExt;
use sower_proto::{Installation, InstallationSpec, names};

pub(crate) fn new_installation(spec: InstallationSpec) -> Installation {
    let seed = spec.seed_name.clone();
    let mut installation = Installation::new(&spec.object_name(), spec);
    // No owner reference: the garbage collector must never decide that an add-on goes.
    installation.labels_mut().insert(names::SEED_LABEL.to_owned(), seed);
    installation.metadata.finalizers =
        installation.spec.release.as_ref().map(|_| vec![names::FINALIZER.to_owned()]);
    installation
}
