//! The names of labels, annotations and derived objects, and Kubernetes' rules for names.

use crate::{ObjectMeta, digest};

/// sower's namespace on the hub, and on a seed, unless another is given.
pub const DEFAULT_NAMESPACE: &str = "sower-system";
/// The field manager of what sower writes, delivered objects aside.
pub const MANAGER: &str = "sower";
/// How the field managers of delivered objects begin.
#[doc(hidden)]
pub const MANAGER_PREFIX: &str = "sower:";
/// Holds an object until what depends on it is gone.
pub const FINALIZER: &str = "sower.dev/cleanup";
/// On a Seed: the `--worker-name` of the process that serves it.
pub const WORKER_LABEL: &str = "sower.dev/worker-name";
/// On an Installation: its Seed.
pub const SEED_LABEL: &str = "sower.dev/seed";
/// On a seed's sower namespace: the hub last reached it through its agent. Without it, no agent repairs by itself.
pub const AGENT_ANNOTATION: &str = "sower.dev/by-agent";
/// On a Seed, ModuleSet or Installation, with the value `true`: sower does no work on it. On a Package: no
/// seed gets another release.
pub const PAUSED_ANNOTATION: &str = "sower.dev/paused";
/// On a Seed or an Installation: the ID that `sower confirm --seed` has confirmed. On a Repository: the ID of a forced
/// push that is to be followed.
pub const CONFIRMED_ANNOTATION: &str = "sower.dev/confirmed";
/// On a Seed, with the value `true`: as `deletionPolicy: Orphan`, for commands, which never write a spec.
pub const ORPHAN_ANNOTATION: &str = "sower.dev/orphan";
/// On an Installation, with the value `true`: sower lets go of it. On a Seed: it gets no new add-on.
pub const EJECT_ANNOTATION: &str = "sower.dev/eject";
/// On an Installation: a write that a replica has made only to see it arrive in its watch. It means nothing.
#[doc(hidden)]
pub const WATCH_CHECK_ANNOTATION: &str = "sower.dev/watch-check";
/// On a Seed: the tokens, parted by commas, of the orphans that may be uninstalled.
pub const REMOVE_ORPHANS_ANNOTATION: &str = "sower.dev/remove-orphans";
/// On a Seed: likewise of those that stay, and are no longer reported.
pub const KEEP_ORPHANS_ANNOTATION: &str = "sower.dev/keep-orphans";
/// On an Installation that was made again after someone deleted it: the UID of that one.
#[doc(hidden)]
pub const REPLACES_ANNOTATION: &str = "sower.dev/replaces";
/// On an Installation, with the value `true`: its Helm hooks are passed over.
pub const SKIP_HOOKS_ANNOTATION: &str = "sower.dev/skip-hooks";
/// On the Installation of a consumer's object: its generation and the consumer's, when someone
/// confirmed that the consumer has left that seed.
#[doc(hidden)]
pub const LEFT_ANNOTATION: &str = "sower.dev/left";
/// On a consumer's object: its type.
pub const TYPE_LABEL: &str = "sower.dev/type";
/// On a consumer's object: changes when its extension has, and is healthy again.
pub const EXTENSION_ANNOTATION: &str = "sower.dev/extension-hash";
/// On a delivered object: it is never deleted.
pub const KEEP_ANNOTATION: &str = "sower.dev/keep";
/// On a Seed: a certificate with this alternative name belongs to it.
pub const DOMAIN_ANNOTATION: &str = "sower.dev/domain";
/// On a copy, on a seed, of one of the hub's objects: the UID of the original.
pub const COPY_LABEL: &str = "sower.dev/copy-of";
/// On a Package: the last order of `sower rollout`.
#[doc(hidden)]
pub const ORDER_ANNOTATION: &str = "sower.dev/order";
/// On a Package or a Seed: the orders that commands have given, newest first, as JSON.
pub const ORDERS_ANNOTATION: &str = "sower.dev/orders";
/// On a paused Package: the whole fleet is paused. With `true`, `sower rollout resume --all` ends its pause; with `also`,
/// it was paused before, and stays so.
pub const PAUSED_WITH_ALL_ANNOTATION: &str = "sower.dev/paused-with-all";
/// On a Secret that keeps the values of a release in a history: the Package that it is for.
pub const HISTORY_LABEL: &str = "sower.dev/history-of";
/// On an Installation whose removal is held: its generation, when someone confirmed that. On a deleted Seed: its UID,
/// to confirm the removal of all its add-ons.
pub const REMOVE_ANNOTATION: &str = "sower.dev/remove";
/// On a Placement that Strategies have derived: their type.
pub const STRATEGY_LABEL: &str = "sower.dev/strategy";
/// On a Secret that is a snapshot of values: the Package that it was made for.
pub const VALUES_LABEL: &str = "sower.dev/values-of";
/// On such a snapshot: the name, the key and the version of the Secret in which it was last found, parted by `/`.
#[doc(hidden)]
pub const SOURCE_ANNOTATION: &str = "sower.dev/source";
/// On such a snapshot: why it has no values.
#[doc(hidden)]
pub const FAULT_ANNOTATION: &str = "sower.dev/fault";
/// On a Secret that is a chunk of an archive: the Package that it is for.
pub const CHUNK_LABEL: &str = "sower.dev/chunk-of";
/// On a Repository or a Package: a new value makes sower look at its source now.
pub const REQUESTED_ANNOTATION: &str = "sower.dev/requested-at";
/// On an object that a Repository's `sync` has applied: that Repository.
pub const SYNCED_LABEL: &str = "sower.dev/synced-by";
/// On such an object: its own kind and name, so that a copy of it is not taken for one.
#[doc(hidden)]
pub const SYNCED_ANNOTATION: &str = "sower.dev/synced-as";
/// On such an object: the commit and the file from which it was last changed, as JSON.
#[doc(hidden)]
pub const SYNCED_FROM_ANNOTATION: &str = "sower.dev/synced-from";
/// On such a Seed, with the value `true`: its file has `overrides`.
#[doc(hidden)]
pub const SYNCED_OVERRIDES_ANNOTATION: &str = "sower.dev/synced-overrides";
/// On a Seed that a Discovery keeps: that Discovery.
pub const DISCOVERY_LABEL: &str = "sower.dev/discovery";
/// On a Seed that was discovered or imported: what the other system calls its cluster, as far as a label can say that.
pub const CLUSTER_LABEL: &str = "sower.dev/cluster";
/// On such a Seed: the object that it is for, and what was set from that, as JSON. Without it, no Discovery touches the Seed.
pub const DISCOVERED_ANNOTATION: &str = "sower.dev/discovered";
/// On a CRD or a chunk: the version of sower that wrote it.
pub const VERSION_ANNOTATION: &str = "sower.dev/version";
/// On a CRD: the digest of its spec.
#[doc(hidden)]
pub const SCHEMA_ANNOTATION: &str = "sower.dev/schema";

/// The pattern of a namespace's name.
pub(crate) const DNS_LABEL: &str = "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$";
/// The pattern of most other names.
pub(crate) const DNS_NAME: &str = "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$";
/// The pattern of a namespace's name, or `*`.
pub(crate) const GRANT: &str = r"^(\*|[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)$";
const LONGEST: usize = 63;

/// The group and the version in an `apiVersion`. The core group is the empty one.
#[doc(hidden)]
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// The fields of `metadata` that belong to the server that an object came from.
#[doc(hidden)]
pub const SET_BY_SERVERS: [&str; 5] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"];

/// The key of the label on everything that a seed with the sower namespace `sower_ns` is given.
pub fn delivered_label(sower_ns: &str) -> String {
    format!("seed.sower.dev/{sower_ns}")
}

/// The validation of the kinds whose names go into labels.
#[doc(hidden)]
pub const SHORT_NAME_RULE: &str = "size(self.metadata.name) <= 63";

/// The value of an annotation.
pub fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

/// Whether an annotation has the value `true`.
pub fn is_set(metadata: &ObjectMeta, key: &str) -> bool {
    annotation(metadata, key) == Some("true")
}

/// The name of the Installation of `name` in `namespace` of `seed`.
pub fn installation(seed: &str, namespace: &str, name: &str) -> String {
    derived(&format!("{seed}-{name}"), &digest(&[seed, namespace, name]))
}

/// The field manager of the add-on `name` in `namespace`, on a seed whose sower namespace is `sower_ns`.
#[doc(hidden)]
pub fn field_manager(sower_ns: &str, namespace: &str, name: &str) -> String {
    // Without the Seed's name, so that a cluster registered again under a new one keeps its objects.
    format!("{MANAGER_PREFIX}{}", derived(name, &digest(&[sower_ns, namespace, name])))
}

/// A name that fits a label value: as much of `readable` as there is room for, then ten digits of
/// `digest`, which must cover all that `readable` does.
pub fn derived(readable: &str, digest: &str) -> String {
    suffixed(readable, digest, 10)
}

/// The namespace of the Shoot `name` of the hub's `namespace`, on a seed whose sower namespace is `sower_ns`.
pub fn tenant_namespace(sower_ns: &str, namespace: &str, name: &str) -> String {
    // Tenants choose their names, and must not be able to search for one that gives another's namespace.
    suffixed(&format!("{namespace}-{name}").replace('.', "-"), &digest(&[sower_ns, namespace, name]), 16)
}

/// The namespace of the hosted Seed `guest`, on a host whose sower namespace is `sower_ns`.
pub fn guest_namespace(sower_ns: &str, guest: &str) -> String {
    derived(&format!("hosted-{guest}").replace('.', "-"), &digest(&[sower_ns, guest]))
}

/// Whether a list such as `assignableFrom` lets in the hub's `namespace`. sower's own, `sower_ns`, always is.
#[doc(hidden)]
pub fn grants(list: &[String], sower_ns: &str, namespace: &str) -> bool {
    namespace == sower_ns || list.iter().any(|granted| granted == "*" || granted == namespace)
}

fn suffixed(readable: &str, digest: &str, digits: usize) -> String {
    let suffix: String = digest.chars().take(digits).collect();
    let prefix: String = readable.chars().take(LONGEST - 1 - suffix.len()).collect();
    format!("{}-{suffix}", prefix.trim_end_matches(['-', '.']))
}

/// Whether `text` can name a namespace.
#[doc(hidden)]
pub fn is_dns_label(text: &str) -> bool {
    !text.is_empty() && is_label_value(text) && !text.contains(|c: char| c.is_uppercase() || "._".contains(c))
}

/// Whether `text` can name a Seed, a Package or an install.
pub fn is_name(text: &str) -> bool {
    text.len() <= LONGEST && text.split('.').all(is_dns_label)
}

/// Whether `text` can be a label's value.
fn is_label_value(text: &str) -> bool {
    let punctuation = ['-', '_', '.'];
    text.len() <= LONGEST
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(&c))
        && text.trim_matches(punctuation) == text
}

/// Says what is wrong with a label, if anything.
#[doc(hidden)]
pub fn check_label(key: &str, value: &str) -> Result<(), String> {
    let (prefix, name) = key.rsplit_once('/').unwrap_or(("none", key));
    if name.is_empty() || !is_label_value(name) || prefix.len() > 253 || !prefix.split('.').all(is_dns_label)
    {
        return Err(format!("{key:?} is not a valid label key"));
    }
    if !is_label_value(value) {
        return Err(format!(
            "{value:?} is not a valid value for label {key}: use at most 63 letters, digits, '-', '_' and '.'"
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn installation_names_are_valid_and_never_collide_by_joining_or_cutting() {
        let long = |last: char| format!("{}.{}{last}", "a".repeat(51), "b".repeat(10));
        let names = [
            installation("a-b", "ns", "c"),
            installation("a", "ns", "b-c"),
            installation("a", "other", "b-c"),
            installation(&long('x'), "ns", &long('x')),
            installation(&long('x'), "ns", &long('y')),
        ];
        assert!(names.iter().all(|name| is_name(name)), "{names:?}");
        assert_eq!(names.iter().collect::<std::collections::HashSet<_>>().len(), names.len());
    }

    #[test]
    fn no_two_tenants_have_one_namespace() {
        let all =
            [("a-b", "c"), ("a", "b-c"), ("a", "b.c"), ("a", &*"x".repeat(253)), ("a", &*"x".repeat(252))]
                .map(|(namespace, name)| tenant_namespace("home", namespace, name));
        assert!(all.iter().all(|name| is_dns_label(name)), "{all:?}");
        assert_eq!(all.iter().collect::<std::collections::HashSet<_>>().len(), all.len());
    }

    #[test]
    fn labels_follow_the_rules_of_kubernetes() {
        for (key, value) in [("env", ""), ("a.io/Team_1", "A.b-c")] {
            assert_eq!(check_label(key, value), Ok(()));
        }
        for (key, value) in
            [("", "a"), ("/a", "a"), ("A.io/b", "a"), ("a/b/c", "a"), ("a", "b,c"), ("a", "-b")]
        {
            assert!(check_label(key, value).is_err(), "{key}={value}");
        }
    }
}
