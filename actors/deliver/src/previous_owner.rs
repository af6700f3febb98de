//! The object of Argo CD, Flux or Sveltos that has delivered an add-on. While it is active, it would fight an adoption.

use std::collections::BTreeSet;

use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams, ObjectMeta},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sower_proto::{names, stalled};

use crate::{Failure, served};

/// More than any add-on has. An agent's word is not taken for it.
const MOST_MARKS: usize = 32;
const HELM_RELEASE: (&str, &str) = ("helm.toolkit.fluxcd.io", "HelmRelease");
const KUSTOMIZATION: (&str, &str) = ("kustomize.toolkit.fluxcd.io", "Kustomization");

/// What an add-on's objects say of who has delivered them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Mark {
    /// The name of an Application, after its namespace and `_` if that is not Argo CD's own.
    Application(String),
    /// The namespace and the name of a HelmRelease.
    HelmRelease(String, String),
    /// Those of a Kustomization.
    Kustomization(String, String),
    /// The name of a ClusterProfile or a Profile.
    Profile(String),
    /// The namespace and the name of a Helm release. Sveltos leaves no other mark on a chart's objects.
    Release(String, String),
}

/// The cluster that is searched.
#[derive(Clone, Copy)]
pub enum Searched<'a> {
    /// The one with the add-on.
    Seed,
    /// The hub, for what delivers to the cluster of this name.
    Hub(&'a str),
}

/// One that is active.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PreviousOwner {
    /// Its kind and name, and where it is.
    pub object: String,
    /// The command that stops it and deletes nothing that it has delivered.
    pub stop: String,
}

impl PreviousOwner {
    /// Why nothing is adopted meanwhile.
    pub fn refusal(&self) -> Failure {
        let Self { object, stop } = self;
        Failure(stalled!(
            AdoptionRefused,
            "{object} is still active, and would fight back; stop it there with `{stop}`"
        ))
    }
}

/// The marks on one object.
pub(crate) fn marks(object: &ObjectMeta) -> impl Iterator<Item = Mark> {
    let label = |key: &str| object.labels.as_ref()?.get(key).cloned();
    let of_flux = |group: &str| label(&format!("{group}/namespace")).zip(label(&format!("{group}/name")));
    // Charts set that label too.
    let is_argos =
        object.managed_fields.iter().flatten().flat_map(|it| &it.manager).any(|it| it.starts_with("argocd"));
    let application = names::annotation(object, "argocd.argoproj.io/tracking-id")
        .and_then(|id| Some(id.split_once(':')?.0.to_owned()))
        .or_else(|| label("argocd.argoproj.io/instance"))
        .or_else(|| label("app.kubernetes.io/instance").filter(|_| is_argos));
    let owners = object.owner_references.iter().flatten();
    let profile = names::annotation(object, "projectsveltos.io/owner-name").or_else(|| {
        owners.filter(|it| it.api_version.starts_with("config.projectsveltos.io/")).map(|it| &*it.name).next()
    });
    [
        application.map(Mark::Application),
        of_flux(HELM_RELEASE.0).map(|(namespace, name)| Mark::HelmRelease(namespace, name)),
        of_flux(KUSTOMIZATION.0).map(|(namespace, name)| Mark::Kustomization(namespace, name)),
        profile.and_then(|name| name.rsplit('/').next()).map(|name| Mark::Profile(name.to_owned())),
    ]
    .into_iter()
    .flatten()
}

/// The active owners that `marks` lead to in the cluster of `client`.
pub async fn active(
    client: &Client,
    searched: Searched<'_>,
    marks: &BTreeSet<Mark>,
) -> Result<BTreeSet<PreviousOwner>, Failure> {
    let mut owners = BTreeSet::new();
    for mark in marks.iter().take(MOST_MARKS) {
        for object in candidates(client, searched, mark).await? {
            let place = if matches!(searched, Searched::Seed) { "the seed" } else { "the hub" };
            owners.extend(stop_command(mark, searched, &object).map(|(kind, stop)| PreviousOwner {
                object: format!(
                    "{kind} {}/{} on {place}",
                    object.namespace().unwrap_or_default(),
                    object.name_any()
                ),
                stop,
            }));
        }
    }
    Ok(owners)
}

async fn candidates(
    client: &Client,
    searched: Searched<'_>,
    mark: &Mark,
) -> Result<Vec<DynamicObject>, Failure> {
    // Anyone may have written a mark, and it goes into a selector.
    let is_plain = |text: &str| text.chars().all(|it| it.is_ascii_alphanumeric() || "-.".contains(it));
    let named = |namespace: Option<&str>, name: &str| {
        let within = namespace.map(|it| format!(",metadata.namespace={it}")).unwrap_or_default();
        (namespace.is_none_or(is_plain) && is_plain(name))
            .then(|| ListParams::default().fields(&format!("metadata.name={name}{within}")))
    };
    let ((group, kind), params) = match (mark, searched) {
        (Mark::Application(name), _) => {
            let (namespace, name) = name.split_once('_').map_or((None, &**name), |it| (Some(it.0), it.1));
            (("argoproj.io", "Application"), named(namespace, name))
        }
        (Mark::HelmRelease(namespace, name), _) => (HELM_RELEASE, named(Some(namespace), name)),
        (Mark::Kustomization(namespace, name), _) => (KUSTOMIZATION, named(Some(namespace), name)),
        (Mark::Profile(_) | Mark::Release(..), Searched::Hub(cluster)) => {
            let own = ListParams::default().labels(&format!("projectsveltos.io/cluster-name={cluster}"));
            (("config.projectsveltos.io", "ClusterSummary"), is_plain(cluster).then_some(own))
        }
        (_, Searched::Seed) => return Ok(Vec::new()),
    };
    let Some((params, resource)) = params.zip(served(client, group, "*", |it| it.kind == kind).await?) else {
        return Ok(Vec::new());
    };
    let listed = Api::<DynamicObject>::all_with(client.clone(), &resource).list(&params).await;
    listed.map(|it| it.items).map_err(|error| Failure::request(&format!("look for an active {kind}"), &error))
}

/// The kind of `object` and how to stop it, if it is the active owner behind `mark`.
fn stop_command(
    mark: &Mark,
    searched: Searched<'_>,
    object: &DynamicObject,
) -> Option<(&'static str, String)> {
    let (spec, is_on_hub) = (&object.data["spec"], matches!(searched, Searched::Hub(_)));
    let (kubectl, name) = (format!("kubectl -n {}", object.namespace()?), object.name_any());
    let owner = |kinds: &[&str]| object.owner_references().iter().find(|it| kinds.contains(&&*it.kind));
    match mark {
        Mark::Application(_) => {
            let (to, automated) = (&spec["destination"], &spec["syncPolicy"]["automated"]);
            let is_local = to["name"] == "in-cluster"
                || to["server"].as_str().is_some_and(|it| it.starts_with("https://kubernetes.default.svc"));
            // Another name may be the hub's own cluster, or the seed's.
            let delivers_there = !(is_on_hub && is_local);
            let set = owner(&["ApplicationSet"]);
            // With a finalizer, deleting it later would delete what it has delivered.
            let syncs = (automated.is_object() && automated["enabled"] != false)
                || set.is_some()
                || !object.finalizers().is_empty();
            let first = set.map(|it| {
                format!("{kubectl} delete applicationset {} --cascade=orphan --ignore-not-found && ", it.name)
            });
            let patch = r#"{"metadata":{"finalizers":null},"spec":{"syncPolicy":{"automated":null}}}"#;
            let stop = format!("{kubectl} patch applications.argoproj.io {name} --type merge -p '{patch}'");
            (delivers_there && syncs).then(|| ("Application", first.unwrap_or_default() + &stop))
        }
        Mark::HelmRelease(..) | Mark::Kustomization(..) => {
            let kind = if matches!(mark, Mark::HelmRelease(..)) { HELM_RELEASE.1 } else { KUSTOMIZATION.1 };
            // Flux undoes what kubectl's own manager has set.
            let flags =
                r#"--field-manager flux-client-side-apply --type merge -p '{"spec":{"suspend":true}}'"#;
            (spec["suspend"] != true && spec["kubeConfig"].is_object() == is_on_hub)
                .then(|| (kind, format!("{kubectl} patch {} {name} {flags}", kind.to_lowercase())))
        }
        Mark::Profile(_) | Mark::Release(..) => {
            let (wanted, profile) = (&spec["clusterProfileSpec"], owner(&["ClusterProfile", "Profile"])?);
            let is_marked = |chart: &Value| {
                let text = |key: &str| chart[key].as_str().unwrap_or_default().to_owned();
                *mark == Mark::Release(text("releaseNamespace"), text("releaseName"))
            };
            let is_its = *mark == Mark::Profile(profile.name.clone())
                || wanted["helmCharts"].as_array().into_iter().flatten().any(is_marked);
            let (kind, leave) = (profile.kind.to_lowercase(), "stopMatchingBehavior");
            let steps = [
                format!(
                    r#"patch {kind} {} --type merge -p '{{"spec":{{"{leave}":"LeavePolicies"}}}}'"#,
                    profile.name
                ),
                format!(
                    "wait clustersummary {name} --for 'jsonpath={{.spec.clusterProfileSpec.{leave}}}=LeavePolicies'"
                ),
                format!("delete {kind} {}", profile.name),
            ];
            (is_its && wanted["syncMode"] != "DryRun")
                .then(|| ("ClusterSummary", steps.map(|step| format!("{kubectl} {step}")).join(" && ")))
        }
    }
}
