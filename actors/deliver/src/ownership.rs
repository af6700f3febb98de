//! Moves fields from one manager to another, when sower takes an object over or hands it over. No I/O.
//!
//! Apply removes a field only if nobody else owns it too. So what an earlier tool still owned could never be
//! taken out of a package.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry as Claim};
use serde_json::{Value, json};

use crate::{fields::unite, object::MANAGER_PREFIX};

/// The tools whose place sower takes. What a person or a controller has added stays theirs.
const DEPLOYERS: [&str; 10] = [
    "helm",
    "kubectl",
    "kubectl-client-side-apply",
    "kubectl-create",
    "kubectl-replace",
    "kubectl-last-applied",
    "argocd-controller",
    "argocd-application-controller",
    "kustomize-controller",
    "helm-controller",
];

fn manager(claim: &Claim) -> &str {
    claim.manager.as_deref().unwrap_or_default()
}

fn is_on_object(claim: &Claim) -> bool {
    claim.subresource.as_deref().unwrap_or_default().is_empty()
}

pub(crate) fn is_deployer(claim: &Claim) -> bool {
    is_on_object(claim) && DEPLOYERS.contains(&manager(claim))
}

pub(crate) fn union<'a>(claims: impl IntoIterator<Item = &'a Claim>) -> Value {
    let mut set = json!({});
    claims.into_iter().flat_map(|it| &it.fields_v1).for_each(|fields| unite(&mut set, &fields.0));
    // A Secret's `stringData` is stored as `data`.
    if let Some(plain) = set.as_object_mut().and_then(|set| set.remove("f:stringData")) {
        unite(&mut set, &json!({"f:data": plain}));
    }
    set
}

/// Those of `claims` that have the field at `pointer`, which leads through no list.
pub(crate) fn owners<'a>(claims: &'a [Claim], pointer: &str) -> impl Iterator<Item = &'a Claim> + use<'a> {
    let field = pointer.replace('/', "/f:");
    claims.iter().filter(move |managed| union([*managed]).pointer(&field).is_some())
}

fn has_children(set: &Value) -> bool {
    set.as_object().is_some_and(|it| !it.is_empty())
}

fn subtract(set: &mut Value, other: &Value) {
    let Some(children) = set.as_object_mut() else { return };
    children.retain(|key, below| {
        let Some(other) = other.get(key) else { return true };
        subtract(below, other);
        has_children(below)
    });
}

fn applied(manager: &str, api_version: &str, fields: Value) -> Claim {
    Claim {
        manager: Some(manager.to_owned()),
        operation: Some("Apply".to_owned()),
        api_version: Some(api_version.to_owned()),
        fields_type: Some("FieldsV1".to_owned()),
        fields_v1: Some(FieldsV1(fields)),
        ..Claim::default()
    }
}

/// Gives `ours` all that deploying tools own, so that the next apply is an upgrade of what they applied.
pub fn inherit(claims: &[Claim], ours: &str, api_version: &str) -> Vec<Claim> {
    if !claims.iter().any(is_deployer) {
        return claims.to_vec();
    }
    let (taken, mut others): (Vec<_>, Vec<_>) =
        claims.iter().cloned().partition(|managed| is_deployer(managed) || manager(managed) == ours);
    others.push(applied(ours, api_version, union(&taken)));
    others
}

/// Has those who own one of `keys` in a Secret's `stringData` own it in `data`. Only that keeps the server from pruning it.
pub(crate) fn string_data_as_data(claims: &[Claim], keys: &[String]) -> Vec<Claim> {
    let mut claims = claims.to_vec();
    for FieldsV1(fields) in claims.iter_mut().flat_map(|claim| &mut claim.fields_v1) {
        for key in keys.iter().map(|key| format!("f:{key}")) {
            if fields["f:stringData"].get(&key).is_some() {
                subtract(fields, &json!({"f:stringData": {&key: {}}}));
                unite(fields, &json!({"f:data": {&key: {}}}));
            }
        }
    }
    claims
}

/// Whether anyone has a key in `stringData` that an Installation has in `data`.
pub(crate) fn has_rival_string_data(claims: &[Claim]) -> bool {
    let has_any =
        claims.iter().flat_map(|it| &it.fields_v1).any(|fields| fields.0.get("f:stringData").is_some());
    has_any && without_rival_string_data(claims) != claims
}

/// Takes those keys from them, so that their next apply shows again.
pub(crate) fn without_rival_string_data(claims: &[Claim]) -> Vec<Claim> {
    let own = union(claims.iter().filter(|managed| manager(managed).starts_with(MANAGER_PREFIX)));
    take_from_rivals(claims, &json!({"f:stringData": own["f:data"]}))
}

/// Takes the fields that `ours` has applied away from all who are not Installations.
pub(crate) fn own_alone(claims: &[Claim], ours: &str) -> Vec<Claim> {
    take_from_rivals(claims, &union(claims.iter().filter(|managed| manager(managed) == ours)))
}

fn take_from_rivals(claims: &[Claim], own: &Value) -> Vec<Claim> {
    let mut claims = claims.to_vec();
    claims.retain_mut(|claim| {
        let is_rival = is_on_object(claim) && !manager(claim).starts_with(MANAGER_PREFIX);
        let Some(FieldsV1(fields)) = claim.fields_v1.as_mut().filter(|_| is_rival) else { return true };
        subtract(fields, own);
        has_children(fields)
    });
    claims
}

/// Gives `new_manager` what `ours` has applied, but for `dropped`, which nobody then owns.
pub(crate) fn transfer_fields(
    claims: &[Claim],
    ours: &str,
    new_manager: &str,
    dropped: &Value,
) -> Vec<Claim> {
    let Some(own) = claims.iter().find(|managed| manager(managed) == ours) else { return claims.to_vec() };
    let is_new_manager = |managed: &Claim| {
        manager(managed) == new_manager
            && is_on_object(managed)
            && managed.operation.as_deref() == Some("Apply")
    };
    let (given, mut others): (Vec<_>, Vec<_>) =
        claims.iter().cloned().partition(|managed| manager(managed) == ours || is_new_manager(managed));
    let mut fields = union(&given);
    subtract(&mut fields, dropped);
    others.push(applied(new_manager, own.api_version.as_deref().unwrap_or_default(), fields));
    others
}

/// Takes out of `object` what only deploying tools own, as an apply after [`inherit`] would.
pub(crate) fn drop_inherited(object: &mut Value, claims: &[Claim]) {
    let (old, others): (Vec<_>, Vec<_>) = claims.iter().partition(|managed| is_deployer(managed));
    let (mut old, kept) = (union(old), union(others));
    old.as_object_mut().map(|fields| fields.remove("f:status"));
    remove(object, &old, &kept);
}

fn remove(value: &mut Value, set: &Value, kept: &Value) {
    for (key, below) in set.as_object().into_iter().flatten() {
        let (kept, Some((sort, name))) = (&kept[key], key.split_once(':')) else { continue };
        let goes = kept.is_null() && (!has_children(below) || (sort == "k" && below.get(".").is_some()));
        let identity: Value = serde_json::from_str(name).unwrap_or_default();
        let is_it = |item: &Value| match identity.as_object().filter(|_| sort == "k") {
            Some(keys) => keys.iter().all(|(key, value)| item[key] == *value),
            None => *item == identity,
        };
        match (&mut *value, sort) {
            (Value::Object(fields), "f") => {
                let Some(field) = fields.get_mut(name) else { continue };
                remove(field, below, kept);
                if goes || (kept.is_null() && [json!({}), json!([])].contains(field)) {
                    fields.remove(name);
                }
            }
            (Value::Array(items), _) if goes => items.retain(|item| !is_it(item)),
            (Value::Array(items), _) => {
                items.iter_mut().filter(|item| is_it(item)).for_each(|item| remove(item, below, kept));
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claims(all: &[(&str, Value)]) -> Vec<Claim> {
        all.iter().map(|(manager, fields)| applied(manager, "v1", fields.clone())).collect()
    }

    #[test]
    fn a_tools_fields_become_ours_and_a_persons_stay_theirs_unless_we_apply_them() {
        let before = claims(&[
            ("helm", json!({"f:stringData": {"f:a": {}}})),
            ("kubectl-edit", json!({"f:data": {"f:a": {}, "f:hand": {}}})),
            ("kubectl-client-side-apply", json!({"f:data": {"f:b": {}}})),
        ]);
        let after = own_alone(&inherit(&before, "sower:us", "v1"), "sower:us");
        let expected = [
            ("kubectl-edit", json!({"f:data": {"f:hand": {}}})),
            ("sower:us", json!({"f:data": {"f:a": {}, "f:b": {}}})),
        ];
        assert_eq!(after, claims(&expected));
        let handed = transfer_fields(&after, "sower:us", "helm", &json!({"f:data": {"f:b": {}}}));
        assert_eq!(handed[1], applied("helm", "v1", json!({"f:data": {"f:a": {}}})));
    }

    #[test]
    fn what_only_a_tool_owns_is_dropped() {
        let item = |name: &str| format!(r#"k:{{"name":"{name}"}}"#);
        let old = json!({"f:spec": {"f:size": {}, "f:limits": {"f:cpu": {}}, "f:env": {item("a"): {".": {}, "f:name": {}, "f:value": {}}, item("b"): {".": {}}}}});
        let ours = json!({"f:spec": {"f:size": {}, "f:env": {item("a"): {".": {}, "f:name": {}}}}});
        let mut object = json!({"spec": {"size": 1, "ip": "x", "limits": {"cpu": 1}, "env": [{"name": "a", "value": "1"}, {"name": "b"}]}});
        drop_inherited(&mut object, &claims(&[("helm", old), ("sower:us", ours)]));
        assert_eq!(object, json!({"spec": {"size": 1, "ip": "x", "env": [{"name": "a"}]}}));
    }
}
