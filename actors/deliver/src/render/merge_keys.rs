//! The keys by which Kubernetes merges the lists of its own kinds. Any other list is replaced whole.

/// How the items of one list are told apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeKey {
    /// By these fields. The first is the `patchMergeKey`.
    Fields(&'static [&'static str]),
    /// They are plain values, and make a set.
    Itself,
}

const NAME: MergeKey = MergeKey::Fields(&["name"]);

/// That of the list at `path`, without its indexes, in an object of the built-in `kind`.
pub fn merge_key(kind: &str, path: &[&str]) -> Option<MergeKey> {
    let pod: &[&str] = match kind {
        "Pod" => &["spec"],
        "PodTemplate" => &["template", "spec"],
        "CronJob" => &["spec", "jobTemplate", "spec", "template", "spec"],
        _ => &["spec", "template", "spec"],
    };
    if let Some(key) = path.strip_prefix(pod).and_then(in_pod) {
        return Some(key);
    }
    match (kind, path) {
        (_, [.., "metadata", "finalizers"]) | ("Node", ["spec", "podCIDRs"]) => Some(MergeKey::Itself),
        (_, [.., "metadata", "ownerReferences"]) => Some(MergeKey::Fields(&["uid"])),
        ("Service", ["spec", "ports"]) => Some(MergeKey::Fields(&["port", "protocol"])),
        ("ServiceAccount", ["secrets"])
        | ("CSINode", ["spec", "drivers"])
        | (
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration",
            ["webhooks"] | ["webhooks", "matchConditions"],
        )
        | ("ValidatingAdmissionPolicy", ["spec", "matchConditions" | "variables"])
        | ("MutatingAdmissionPolicy", ["spec", "matchConditions"]) => Some(NAME),
        _ => None,
    }
}

fn in_pod(path: &[&str]) -> Option<MergeKey> {
    Some(match path {
        ["containers" | "initContainers" | "ephemeralContainers", rest @ ..] => match rest {
            [] | ["env"] => NAME,
            ["ports"] => MergeKey::Fields(&["containerPort", "protocol"]),
            ["volumeMounts"] => MergeKey::Fields(&["mountPath"]),
            ["volumeDevices"] => MergeKey::Fields(&["devicePath"]),
            _ => return None,
        },
        ["volumes" | "imagePullSecrets" | "schedulingGates" | "resourceClaims"] => NAME,
        ["hostAliases"] => MergeKey::Fields(&["ip"]),
        ["topologySpreadConstraints"] => MergeKey::Fields(&["topologyKey", "whenUnsatisfiable"]),
        _ => return None,
    })
}
