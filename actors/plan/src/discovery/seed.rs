//! The Seed for a cluster. All that a Discovery has not set there is left to others.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sower_proto::{
    Discovery, Inventory, KubeconfigRef, MetaExt, ObjectMeta, Seed, SeedSpec,
    condition::Verdict,
    names::{self, DISCOVERED_ANNOTATION, DISCOVERY_LABEL, PAUSED_ANNOTATION},
    stalled,
};

use super::{Access, Cluster, Listed, cluster::is_sowers};

/// As the Seed's schema has it.
const MOST_CLAIMS: usize = 256;
/// Labels with these in their keys would have another tool take the Seed for its own, and prune it.
const NOT_COPIED: [&str; 4] = [
    "app.kubernetes.io/instance",
    "argocd.argoproj.io/instance",
    "toolkit.fluxcd.io/",
    "applyset.kubernetes.io/",
];

/// What a discovered Seed's annotation says.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Discovered {
    /// The Seed's own name, so that a copy of it is not taken for one.
    seed: String,
    /// The system that knows the cluster.
    pub from: Inventory,
    /// Its object there, as `NAMESPACE/NAME`.
    pub object: String,
    /// The UID of that object.
    pub uid: Option<String>,
    /// The cluster that its credentials led to. It stands in until the Seed has been reached.
    pub cluster_id: Option<String>,
    /// The UID of the object's CRD, where sower may read that. Under another, a missing object says nothing.
    pub crd_uid: Option<String>,
    /// The keys that were set. These are taken away once they are no longer found.
    labels: Vec<String>,
    claims: Vec<String>,
    fields: Vec<String>,
    /// Whether the Seed's pause is the Discovery's, and not a person's.
    pub paused: bool,
}

impl Discovered {
    /// That of the Seed with this metadata. `None` if a person has written the Seed, or taken it over.
    pub fn of(seed: &ObjectMeta) -> Option<Self> {
        let is_in_git = seed.labels.as_ref().is_some_and(|labels| labels.contains_key(names::SYNCED_LABEL));
        let read: Self = serde_json::from_str(names::annotation(seed, DISCOVERED_ANNOTATION)?).ok()?;
        (read.seed == seed.name() && !is_in_git).then_some(read)
    }

    /// The name of the Discovery that keeps the Seed with this metadata, or last did.
    pub fn keeper(seed: &ObjectMeta) -> Option<&str> {
        seed.labels.as_ref()?.get(DISCOVERY_LABEL).map(String::as_str)
    }

    /// Where the Seed with this metadata is from, in words.
    pub fn origin(seed: &ObjectMeta) -> Option<String> {
        let (Self { from, object, paused, .. }, keeper) = (Self::of(seed)?, Self::keeper(seed)?);
        let away = if paused { ", which is paused or hibernated" } else { "" };
        Some(format!("Discovery {keeper}, for {} {object}{away}", Listed::by(from).kind))
    }

    /// The Secret, in sower's namespace, with the kubeconfig of the discovered Seed `name`.
    pub fn secret_name(seed: &str) -> String {
        format!("{seed}.discovered")
    }
}

/// What was found out about a cluster besides its object.
#[derive(Clone, Default)]
pub struct Findings {
    /// Where its credentials lead, if it was asked.
    pub cluster_id: Option<String>,
    /// The UID of its object's CRD.
    pub crd_uid: Option<String>,
}

/// Whether `wanted` drops or changes a label or a field that `present` has.
pub fn takes_away(present: &Seed, wanted: &Seed) -> bool {
    fn is_within(part: &Value, whole: &Value) -> bool {
        match part {
            Value::Object(fields) => {
                fields.iter().all(|(key, field)| key == DISCOVERY_LABEL || is_within(field, &whole[key]))
            }
            _ => part == whole,
        }
    }
    let [present, wanted] =
        [present, wanted].map(|seed| json!({"labels": seed.metadata.labels, "spec": seed.spec}));
    !is_within(&present, &wanted)
}

/// The Seed `name` for `cluster`, made from the `present` one.
pub fn seed(
    discovery: &Discovery,
    cluster: &Cluster,
    name: &str,
    present: Option<&Seed>,
    found: &Findings,
) -> Result<Seed, Verdict> {
    let (template, before) = (&discovery.spec.template, present.and_then(|it| Discovered::of(&it.metadata)));
    let (mut seed, before) =
        (present.cloned().unwrap_or(Seed::new(name, SeedSpec::default())), before.unwrap_or_default());
    let unfit = |why: String| stalled!(InvalidCluster, "template: {why}");

    let mut labels = cluster.labels.clone();
    labels.retain(|key, _| !is_sowers(key) && NOT_COPIED.iter().all(|marker| !key.contains(marker)));
    labels.insert(names::CLUSTER_LABEL.to_owned(), cluster.name.clone());
    template.labels.iter().try_for_each(|(key, value)| names::check_label(key, value)).map_err(unfit)?;
    labels.extend(template.labels.clone());
    labels.insert(DISCOVERY_LABEL.to_owned(), discovery.metadata.name().to_owned());

    let mut fields = Map::from_iter([("deletionPolicy".to_owned(), json!("Orphan"))]);
    fields.extend(template.spec.0.clone());
    match cluster.access {
        Access::Agent => None,
        Access::Hub => fields.insert("hub".to_owned(), true.into()),
        _ => {
            fields.insert("kubeconfig".to_owned(), json!(KubeconfigRef::new(&Discovered::secret_name(name))))
        }
    };
    let mut claims = cluster.claims.clone();
    let own = fields.remove("claims").map(serde_json::from_value::<std::collections::BTreeMap<_, _>>);
    claims.extend(own.transpose().map_err(|error| unfit(error.to_string()))?.unwrap_or_default());
    // It cannot change, so it counts only for a new Seed.
    let namespace = fields.remove("namespace").filter(|_| present.is_none());

    let mut spec = json!(seed.spec);
    spec.as_object_mut().into_iter().for_each(|spec| {
        spec.retain(|key, _| !before.fields.contains(key));
        spec.extend(
            fields.clone().into_iter().chain(namespace.clone().map(|it| ("namespace".to_owned(), it))),
        );
    });
    seed.spec = SeedSpec::deserialize(&spec).map_err(|error| unfit(error.to_string()))?;
    seed.spec.claims.retain(|key, _| !before.claims.contains(key));
    seed.spec.claims.extend(claims.clone());
    if seed.spec.claims.len() > MOST_CLAIMS {
        return Err(stalled!(
            TooLarge,
            "its Seed would have more than {MOST_CLAIMS} claims; remove annotations"
        ));
    }
    let all_labels = seed.metadata.labels.get_or_insert_default();
    all_labels.retain(|key, _| !before.labels.contains(key));
    all_labels.extend(labels.clone());

    let paused = cluster.is_away && (before.paused || !names::is_set(&seed.metadata, PAUSED_ANNOTATION));
    let annotations = seed.metadata.annotations.get_or_insert_default();
    match (paused, before.paused) {
        (true, _) => annotations.insert(PAUSED_ANNOTATION.to_owned(), "true".to_owned()),
        (false, true) => annotations.remove(PAUSED_ANNOTATION),
        (false, false) => None,
    };
    // Whoever has deleted it may have chosen Orphan since, to stop an uninstall.
    if let Some(deleted) = present.filter(|it| it.metadata.is_deleting()) {
        seed.spec = deleted.spec.clone();
    }
    let now = Discovered {
        seed: name.to_owned(),
        from: discovery.spec.from,
        object: cluster.key.clone(),
        uid: cluster.uid.clone(),
        cluster_id: found.cluster_id.clone().or(before.cluster_id),
        crd_uid: found.crd_uid.clone().or(before.crd_uid),
        labels: labels.into_keys().collect(),
        claims: claims.into_keys().collect(),
        fields: fields.into_iter().map(|(key, _): (_, Value)| key).collect(),
        paused,
    };
    annotations.insert(DISCOVERED_ANNOTATION.to_owned(), json!(now).to_string());
    Ok(seed)
}
