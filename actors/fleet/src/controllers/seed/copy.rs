//! The copy of a Seed that lives on its cluster. Whoever owns the cluster can delete it to detach. No I/O.

use kube::ResourceExt;
use sower_proto::{
    Seed, SeedSpec, digest,
    names::{self, COPY_LABEL},
};

pub(super) fn of(seed: &Seed) -> Box<Seed> {
    let (name, namespace) = (seed.name_any(), &seed.spec.namespace);
    // Seeds of different hubs may have one name, but not one namespace too.
    let name = match namespace.as_str() {
        names::DEFAULT_NAMESPACE => name,
        _ => names::derived(&format!("{name}.{namespace}"), &digest(&[&name, namespace])),
    };
    let mut copy =
        Seed::new(&name, SeedSpec { kubeconfig: None, hub: false, agent: None, ..seed.spec.clone() });
    // They may be of an add-on on its host, and are nothing to the cluster's owner.
    for entry in &mut copy.spec.overrides {
        (entry.inputs, entry.reason) = (None, String::new());
    }
    copy.labels_mut().extend(seed.labels().clone());
    // Tools that prune by these would take the copy for an object of theirs, and so detach the seed.
    copy.labels_mut().retain(|key, _| {
        !key.contains(".toolkit.fluxcd.io/")
            && !key.starts_with("app.kubernetes.io/")
            && !key.contains("argoproj.io/")
    });
    copy.labels_mut().insert(COPY_LABEL.to_owned(), seed.uid().unwrap_or_default());
    copy.labels_mut().insert(names::delivered_label(namespace), "true".to_owned());
    copy.finalizers_mut().push(names::FINALIZER.to_owned());
    Box::new(copy)
}
