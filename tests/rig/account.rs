//! The hub's account of every sower in these tests: the chart's, with the chart's rights.

use std::fs;

use serde_json::{Value, json};
use sower::sandbox::User;

use super::{Rig, eventually, succeeded};

pub(crate) const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/chart");

impl Rig {
    /// Applies the chart's roles, with its value `rbac.RIGHT` set for each of `rights`: to true, or as in `RIGHT=JSON`.
    pub(crate) async fn grant(&self, rights: &[&str]) {
        let set: Vec<_> = rights
            .iter()
            .map(|right| format!("--set-json=rbac.{right}{}", if right.contains('=') { "" } else { "=true" }))
            .collect();
        let template = [
            "template",
            "sower",
            CHART,
            "--show-only=templates/rbac.yaml",
            "--kube-version=1.34.0",
            "-n",
            &self.ns,
        ];
        let arguments: Vec<_> = template.into_iter().chain(set.iter().map(String::as_str)).collect();
        self.hub.create_namespace(&self.ns).await;
        self.hub.apply(&self.helm(&self.hub, &arguments).await).await;
        fs::write(self.account(), self.kubeconfig_of("sower").await).unwrap();
        self.may("sower", "create", "coordination.k8s.io", "leases").await;
        self.may("sower", "list", "sower.dev", "seeds").await;
        if rights.contains(&"hubIsSeed") {
            self.may("sower", "*", "*", "*").await;
        }
        if rights.contains(&"gateways") {
            self.may("sower", "list", "networking.istio.io", "gateways").await;
        }
    }

    /// A kubeconfig for the ServiceAccount `name` in sower's namespace on the hub.
    pub(crate) async fn kubeconfig_of(&self, name: &str) -> String {
        let token = succeeded(self.hub.kubectl(&["create", "token", name], "").await);
        let mut kubeconfig: Value = self.hub.cluster.kubeconfig(User::Sower).parse().unwrap();
        kubeconfig["users"][0]["user"] = json!({"token": token.trim()});
        kubeconfig.to_string()
    }

    /// Waits until the hub has taken in a binding that allows this.
    pub(crate) async fn may(&self, account: &str, verb: &str, group: &str, resource: &str) {
        let attributes = json!({"namespace": self.ns, "verb": verb, "group": group, "resource": resource});
        let review = json!({"spec": {"user": format!("system:serviceaccount:{}:{account}", self.ns), "resourceAttributes": attributes}});
        let (review, reviews) =
            (serde_json::from_value(review).unwrap(), kube::Api::all(self.hub.client.clone()));
        eventually(async || {
            let answer: k8s_openapi::api::authorization::v1::SubjectAccessReview =
                reviews.create(&kube::api::PostParams::default(), &review).await.unwrap();
            answer.status.filter(|it| it.allowed).ok_or(resource)
        })
        .await;
    }
}
