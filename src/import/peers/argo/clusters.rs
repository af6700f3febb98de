//! The clusters of Argo CD, from their Secrets.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use sower_plan::discovery::{ARGO_NAME_CLAIM, ARGO_OWN_CLUSTER, ARGO_SERVER_CLAIM, seed_name};

use crate::import::peers::{Fleet, Object, object, secrets, seeds::Seeds, symbol, template, text};

/// Argo CD has this cluster without a Secret.
pub(super) const OWN: &str = "in-cluster";
const SECRET_TYPE: &str = "argocd.argoproj.io/secret-type";

struct Cluster {
    name: String,
    server: String,
    secret: Object,
    /// Whether a Discovery passes over it.
    is_scoped: bool,
}

pub(super) struct Clusters(Vec<Cluster>);

pub(super) fn secret_type(object: &Object) -> Option<&str> {
    object.value["metadata"]["labels"][SECRET_TYPE].as_str().filter(|_| object.kind() == ("", "Secret"))
}

fn params(name: &str, normalized: &str, server: &str, metadata: &Value) -> Value {
    json!({"name": name, "nameNormalized": normalized, "server": server, "project": "", "metadata": metadata})
}

impl Clusters {
    pub(super) fn among(objects: &[Object]) -> Self {
        let read = |secret: &Object| {
            let data = secrets::readable(Some(&secret.value))?;
            let field = |key: &str| data.get(key).map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
            Some(Cluster {
                name: field("name").unwrap_or_else(|| secret.name().to_owned()),
                server: field("server")?,
                secret: secret.clone(),
                is_scoped: field("project").or_else(|| field("namespaces")).is_some(),
            })
        };
        Self(objects.iter().filter(|it| secret_type(it) == Some("cluster")).filter_map(read).collect())
    }

    pub(super) fn are_given(&self) -> bool {
        !self.0.is_empty()
    }

    fn own(&self) -> Option<&Cluster> {
        self.0.iter().find(|it| it.server.trim_end_matches('/') == ARGO_OWN_CLUSTER)
    }

    /// What the cluster generator gives for `selector`: for any cluster, or `one_by_one` for those that are known.
    pub(super) fn generate(&self, selector: &Value, one_by_one: bool) -> Result<Vec<(Seeds, Value)>, String> {
        let Some(selected) = Seeds::parse(selector)? else { return Ok(Vec::new()) };
        // Only a generator without a selector has the cluster that has no Secret.
        let own = (selected == Seeds::default() && self.own().is_none()).then(|| {
            (Seeds::named(OWN), params(OWN, OWN, ARGO_OWN_CLUSTER, &json!({"labels": {}, "annotations": {}})))
        });
        if one_by_one {
            let each = self.selected(&selected).map(|it| {
                let own = |key: &str| {
                    Some(&it.secret.value["metadata"][key])
                        .filter(|it| it.is_object())
                        .cloned()
                        .unwrap_or(json!({}))
                };
                let metadata = json!({"labels": own("labels"), "annotations": own("annotations")});
                (
                    Seeds::named(&it.name),
                    params(&it.name, &template::normalize(&it.name), &it.server, &metadata),
                )
            });
            return Ok(each.chain(own).collect());
        }
        let is_renamed = self.0.iter().any(|it| seed_name(&it.name) != it.name);
        let name = if is_renamed { format!("claims.{ARGO_NAME_CLAIM}") } else { "name".to_owned() };
        let [name, normalized, server] =
            [&*name, "name", &format!("claims.{ARGO_SERVER_CLAIM}")].map(symbol::of);
        Ok(vec![(selected, params(&name, &normalized, &server, &template::any_metadata()))])
    }

    fn selected<'a>(&'a self, seeds: &'a Seeds) -> impl Iterator<Item = &'a Cluster> {
        self.0.iter().filter(|it| {
            let label = |key: &str| it.secret.value["metadata"]["labels"][key].as_str().map(str::to_owned);
            let name = |key: &str| (key == sower_proto::names::CLUSTER_LABEL).then(|| seed_name(&it.name));
            seeds.through(|key| name(key).or_else(|| label(key))).is_ok_and(|it| it.is_some())
        })
    }

    /// Whether `text` is the name or the address of whichever cluster a generator has given.
    pub(super) fn is_any(text: &str) -> bool {
        let variable =
            symbol::whole(text).map(|it| it.trim_start_matches("claims.").trim_end_matches("|yaml"));
        variable.is_some_and(|it| ["name", ARGO_NAME_CLAIM, ARGO_SERVER_CLAIM].contains(&it))
    }

    /// The seed of the cluster with this name, or else at this address.
    pub(super) fn find(&self, name: &str, server: &str) -> Result<Seeds, String> {
        let at = self.0.iter().find(|it| it.server.trim_end_matches('/') == server.trim_end_matches('/'));
        match (name, at) {
            _ if symbol::is_in(name) || symbol::is_in(server) => {
                Err("its destination is not the cluster that it is made for".to_owned())
            }
            ("", Some(cluster)) => Ok(Seeds::named(&cluster.name)),
            ("", None) if server.starts_with(ARGO_OWN_CLUSTER) => Ok(Seeds::named(OWN)),
            ("", None) if server.is_empty() => Err("spec.destination has no name and no server".to_owned()),
            ("", None) => {
                Err("it names a cluster by its address; import Argo CD's cluster Secrets with it".to_owned())
            }
            (name, _) => Ok(Seeds::named(name)),
        }
    }

    /// `text` without symbols, if the clusters among `seeds` that are known agree on it. `None` if none is known.
    pub(super) fn settle(&self, text: &str, seeds: &Seeds) -> Result<Option<String>, String> {
        let on = |cluster: &Cluster| {
            symbol::replace(&symbol::untyped(text), |variable| {
                let (path, default) = variable.split_once(":-").unwrap_or((variable, ""));
                let (sort, key) = path.split_once('.').unwrap_or_default();
                let found = cluster.secret.value["metadata"]
                    [if sort == "labels" { sort } else { "annotations" }][key]
                    .as_str();
                if path == "name" { &*cluster.name } else { found.unwrap_or(default) }.to_owned()
            })
        };
        let mut all: BTreeSet<_> = self.selected(seeds).map(on).collect();
        match all.len() {
            _ if !symbol::is_in(text) => Ok(Some(text.to_owned())),
            0 | 1 => Ok(all.pop_first()),
            _ => Err(format!("its clusters follow different repositories or revisions, by {text}")),
        }
    }

    /// Adds what gives Seeds to the add-ons of `fleet` from `first` on.
    pub(super) fn add_seeds(&self, fleet: &mut Fleet, first: usize) {
        let (own, add_ons) = (Seeds::named(OWN), &mut fleet.add_ons[first..]);
        let needs_own =
            self.own().is_none() && add_ons.iter().any(|it| it.seeds == own || it.seeds == Seeds::default());
        let needs_others = add_ons.iter().any(|it| it.seeds != own);
        let Some(place) =
            self.0.first().map(|it| &it.secret.place).or(add_ons.first().map(|it| &it.place)).cloned()
        else {
            return;
        };
        for add_on in add_ons.iter_mut().filter(|it| it.seeds != Seeds::default()) {
            // A Seed that a person writes lacks that label.
            let general = add_on.seeds.clone().ignoring(SECRET_TYPE);
            let would_gain_own = needs_own && general.through(|_| None).is_ok_and(|it| it.is_some());
            add_on.seeds =
                if would_gain_own { general.without(&own).pop().unwrap_or(general) } else { general };
        }
        let note = "Argo CD's own cluster is taken for the hub; install sower \
             there, with the chart's `rbac.hubIsSeed`";
        if needs_own {
            fleet.add_seed(
                OWN,
                json!({}),
                json!({"hub": true, "claims": {ARGO_NAME_CLAIM: OWN, ARGO_SERVER_CLAIM: ARGO_OWN_CLUSTER}}),
            );
            fleet.report.note(&place, note);
        }
        let namespace = |it: &Cluster| {
            Some(text(&it.secret.value, "/metadata/namespace").to_owned()).filter(|it| !it.is_empty())
        };
        let mut namespaces: BTreeSet<_> = self.0.iter().filter_map(namespace).collect();
        namespaces.extend(namespaces.is_empty().then(|| "argocd".to_owned()));
        if needs_others || self.are_given() {
            let discovery =
                object("Discovery", "argocd", &json!({"from": "ArgoCD", "namespaces": namespaces}));
            fleet.clusters.insert(("Discovery", "argocd".to_owned()), discovery);
            let listed = Vec::from_iter(namespaces).join(",");
            let note = format!(
                "the clusters come from their Secrets in {listed} on the hub; install \
                     sower with --set 'rbac.discovery.argoCD={{{listed}}}'"
            );
            fleet.report.note(&place, &note);
        }
        for cluster in self.0.iter().filter(|it| it.is_scoped) {
            let note = "a Discovery passes over a cluster with a project or namespaces; \
                 write its Seed, with its labels and sower.dev/cluster";
            fleet.report.note(&cluster.secret.place, note);
        }
    }
}
