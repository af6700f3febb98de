//! The clusters of Sveltos: its own, and those of Cluster API.

use std::collections::BTreeSet;

use serde_json::{Map, json};
use sower_plan::discovery::seed_name;
use sower_proto::names::CLUSTER_LABEL;

use crate::import::peers::{
    Fleet, Object, add_on::NO_EQUAL, entries, name_for, object, secrets, seeds::Seeds, text,
};

/// On a Seed: the namespace of its cluster's object, which Profiles and templates go by.
pub(super) const NAMESPACE_LABEL: &str = "sower.dev/cluster-namespace";

pub(super) fn named(namespace: &str, name: &str) -> Seeds {
    let within = Seeds::labelled(NAMESPACE_LABEL, namespace);
    Seeds::named(name).and(&within).filter(|_| !namespace.is_empty()).unwrap_or_else(|| Seeds::named(name))
}

fn namespace(object: &Object) -> &str {
    Some(object.namespace()).filter(|it| !it.is_empty()).unwrap_or("default")
}

/// `profile` is any one, if there is one.
pub(super) fn add_seeds(fleet: &mut Fleet, objects: &[Object], profile: Option<&Object>) {
    let own: Vec<_> =
        objects.iter().filter(|it| it.kind() == ("lib.projectsveltos.io", "SveltosCluster")).collect();
    for it in &own {
        add_seed(fleet, it, &own, objects);
    }
    let Some(profile) = profile else { return };
    let namespaces: BTreeSet<_> =
        objects.iter().filter(|it| it.kind() == ("cluster.x-k8s.io", "Cluster")).map(namespace).collect();
    for namespace in &namespaces {
        let name = name_for(&format!("cluster-api-{namespace}"));
        let template = json!({"labels": {NAMESPACE_LABEL: namespace}});
        let spec = json!({"from": "ClusterAPI", "namespaces": [namespace], "template": template});
        fleet.clusters.insert(("Discovery", name.clone()), object("Discovery", &name, &spec));
        fleet.report.note(
            &profile.place,
            "the clusters of Cluster API are discovered; name their \
             namespaces in the chart's rbac.discovery.clusterAPI",
        );
    }
    if own.is_empty() && namespaces.is_empty() {
        fleet.report.note(
            &profile.place,
            "no cluster is among the files; import the SveltosClusters with \
             their Secrets, or the Clusters, to get Seeds",
        );
    }
}

fn add_seed(fleet: &mut Fleet, cluster: &Object, all: &[&Object], objects: &[Object]) {
    let (spec, metadata) = (&cluster.value["spec"], &cluster.value["metadata"]);
    let is_shared = all.iter().filter(|it| it.name() == cluster.name()).count() > 1;
    let name = seed_name(&if is_shared {
        format!("{}-{}", namespace(cluster), cluster.name())
    } else {
        cluster.name().to_owned()
    });
    if is_shared {
        let note = format!(
            "another cluster has its name, so its Seed is {name}; where a template has that name, use a label"
        );
        fleet.report.note(&cluster.place, &note);
    }
    let is_copy = |value: &serde_json::Value| value.as_str().is_none_or(|it| it.contains("\"apiVersion\""));
    let claims: Map<_, _> = entries(&metadata["annotations"])
        .filter(|it| !is_copy(it.1))
        .map(|(key, it)| (key.clone(), it.clone()))
        .collect();
    let mut own = if claims.is_empty() { json!({}) } else { json!({"claims": claims}) };
    if (namespace(cluster), cluster.name()) == ("mgmt", "mgmt") {
        own["hub"] = true.into();
        fleet.report.note(
            &cluster.place,
            "Sveltos's own cluster is taken for the hub; install sower \
             there, with the chart's `rbac.hubIsSeed`",
        );
    } else if spec["pullMode"] == true {
        own["agent"] = json!({});
        fleet.report.note(
            &cluster.place,
            "it pulls, so its Seed waits for an agent; `sower seed add NAME --agent` prints what joins it",
        );
    } else {
        let secret = spec["kubeconfigName"]
            .as_str()
            .map_or(format!("{}-sveltos-kubeconfig", cluster.name()), str::to_owned);
        let found = objects.iter().find(|it| {
            it.kind() == ("", "Secret") && it.name() == secret && namespace(it) == namespace(cluster)
        });
        let kubeconfig = secrets::readable(found.map(|it| &it.value)).and_then(|mut data| {
            data.remove(text(spec, "/kubeconfigKeyName")).or_else(|| data.into_values().next())
        });

        own["kubeconfig"]["secretName"] = fleet.secrets.add_kubeconfig(&name, kubeconfig).into();
    }
    for (key, _) in entries(spec)
        .filter(|it| !["kubeconfigName", "kubeconfigKeyName", "pullMode", "paused"].contains(&&**it.0))
    {
        let advice = match &**key {
            "tokenRequestRenewalOption" => {
                "sower renews no token; give its Secret one that lasts, or use an agent"
            }
            "activeWindow" => "give the Seed `maintenance`, and Packages `requiresDowntime`",
            _ => NO_EQUAL,
        };
        fleet.report.note(&cluster.place, &format!("spec.{key} is not carried over: {advice}"));
    }
    // Another tool would prune the Seed by its own labels.
    let is_kept = |key: &str| !key.contains("fluxcd.io/") && !key.ends_with("/instance");
    let mut labels: Map<_, _> = entries(&metadata["labels"])
        .filter(|it| is_kept(it.0))
        .map(|(key, it)| (key.clone(), it.clone()))
        .collect();
    labels.insert(NAMESPACE_LABEL.to_owned(), namespace(cluster).into());
    fleet.add_seed(&name, labels.into(), own);
    if let Some(seed) = fleet.clusters.get_mut(&("Seed", name)) {
        seed["metadata"]["labels"][CLUSTER_LABEL] = seed_name(cluster.name()).into();
        if spec["paused"] == true {
            seed["metadata"]["annotations"][sower_proto::names::PAUSED_ANNOTATION] = "true".into();
        }
    }
}
