//! The definitions of the kinds.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, ResourceExt};

use crate::{
    assignment::{Assignment, Strategy},
    configuration::Configuration,
    consumer::{BackupBucket, BackupEntry, Shoot},
    demand_rule::DemandRule,
    digest::digest,
    discovery::Discovery,
    inquiry::Inquiry,
    installation::Installation,
    module_set::ModuleSet,
    names,
    package::{Package, PackageRevision},
    placement::Placement,
    registration::Registration,
    repository::Repository,
    seed::Seed,
    template::ModuleTemplate,
    watcher::Watcher,
};

/// The definition of every kind, stamped with this version and with a digest of its spec.
pub fn crds() -> Vec<CustomResourceDefinition> {
    // A revision is made with its status and never changes. A subresource would cost a second write of all of it.
    let mut revisions = PackageRevision::crd();
    revisions.spec.versions[0].subresources = None;
    let mut crds = vec![
        Seed::crd(),
        Discovery::crd(),
        Repository::crd(),
        Package::crd(),
        revisions,
        Installation::crd(),
        Configuration::crd(),
        Registration::crd(),
        Shoot::crd(),
        BackupBucket::crd(),
        BackupEntry::crd(),
        DemandRule::crd(),
        ModuleTemplate::crd(),
        ModuleSet::crd(),
        Watcher::crd(),
        Placement::crd(),
        Assignment::crd(),
        Strategy::crd(),
        Inquiry::crd(),
    ];
    for crd in &mut crds {
        stamp_schema(crd);
        crd.annotations_mut()
            .insert(names::VERSION_ANNOTATION.to_owned(), env!("CARGO_PKG_VERSION").to_owned());
    }
    crds
}

/// Annotates `crd` with a digest of its spec, which shows whether a cluster has it as it is.
#[doc(hidden)]
pub fn stamp_schema(crd: &mut CustomResourceDefinition) {
    let schema = digest(&crd.spec);
    crd.annotations_mut().insert(names::SCHEMA_ANNOTATION.to_owned(), schema);
}
#[cfg(test)]
mod tests {
    use serde_json::Value;

    fn undescribed(path: &str, schema: &Value) -> Vec<String> {
        let fields = schema["properties"].as_object().or(schema["items"]["properties"].as_object());
        let mut found = Vec::new();
        for (name, field) in fields.into_iter().flatten().filter(|(name, _)| *name != "metadata") {
            let path = format!("{path}.{name}");
            found.extend(undescribed(&path, field));
            found.extend(field["description"].is_null().then_some(path));
        }
        found
    }

    #[test]
    fn every_field_below_spec_and_status_is_described() {
        for crd in super::crds() {
            let version = serde_json::to_value(&crd.spec.versions[0]).unwrap();
            for part in ["spec", "status"] {
                let schema = &version["schema"]["openAPIV3Schema"]["properties"][part];
                assert!(schema["properties"].is_object());
                assert_eq!(undescribed(&crd.spec.names.kind, schema), [""; 0]);
            }
        }
    }
}
