//! Tokens for the clusters and registries of AWS, Google Cloud and Azure, from the pod's workload identity. No program is run.

mod aws;
mod azure;
mod cache;
mod gcp;
mod request;
mod target;

use std::{collections::BTreeMap, sync::Arc};

use self::{cache::Cache, request::Clients};
pub(crate) use self::{
    cache::Expiring,
    target::{ClusterLogin, Registry},
};

/// A cloud whose identity sower may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Cloud {
    /// EKS and ECR.
    Aws,
    /// GKE and Artifact Registry.
    Gcp,
    /// AKS and ACR.
    Azure,
}

/// The pod's identity in the clouds that are switched on. Its clones share their tokens, so a fleet costs one exchange.
#[derive(Clone, Default)]
pub struct CloudIdentity(Arc<Inner>);

#[derive(Default)]
struct Inner {
    clouds: Vec<Cloud>,
    variables: BTreeMap<String, String>,
    clients: Clients,
    /// By role. The pod's own are under the empty name.
    aws_keys: Cache<aws::Keys>,
    /// By what each is for.
    tokens: Cache<String>,
}

impl CloudIdentity {
    /// `variables` are the pod's environment, which names its roles, its token files and any other endpoints.
    pub fn new(clouds: &[Cloud], variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let variables = variables.into_iter().filter(|(_, value)| !clouds.is_empty() && !value.is_empty());
        Self(Arc::new(Inner { clouds: clouds.to_vec(), variables: variables.collect(), ..Inner::default() }))
    }

    pub(crate) fn has(&self, cloud: Cloud) -> bool {
        self.0.clouds.contains(&cloud)
    }

    /// The bearer token for a cluster.
    pub(crate) async fn token(&self, login: &ClusterLogin) -> Result<Expiring<String>, String> {
        let token = match login {
            ClusterLogin::Eks(cluster) => aws::eks_token(&self.0, cluster).await,
            ClusterLogin::Gke => self.0.tokens.get(gcp::KEY, gcp::token(&self.0)).await,
            ClusterLogin::Aks => self.0.tokens.get(azure::AKS, azure::token(&self.0, azure::AKS)).await,
        };
        token.map_err(|why| format!("the pod's identity in {} gives no token: {why}", login.cloud()))
    }

    /// Has its token renewed, as a cluster has refused the last.
    pub(crate) fn doubt_token(&self, login: &ClusterLogin) {
        match login {
            ClusterLogin::Eks(cluster) => self.0.aws_keys.doubt(cluster.role.as_deref().unwrap_or_default()),
            ClusterLogin::Gke => self.0.tokens.doubt(gcp::KEY),
            ClusterLogin::Aks => self.0.tokens.doubt(azure::AKS),
        }
    }

    /// The user name and the password for the registry at `host`. `None` unless it is one of a cloud that is switched on.
    pub async fn login(&self, host: &str) -> Option<Result<(String, String), String>> {
        let (pod, registry) = (&*self.0, Registry::at(host).filter(|it| self.has(it.cloud()))?);
        let (user, password) = match &registry {
            Registry::Ecr { region } => {
                (aws::ECR_USER, pod.tokens.get(host, Box::pin(aws::ecr_password(pod, region))).await)
            }
            Registry::Google => (gcp::REGISTRY_USER, pod.tokens.get(gcp::KEY, gcp::token(pod)).await),
            Registry::Acr => (azure::ACR_USER, pod.tokens.get(host, azure::acr_password(pod, host)).await),
        };
        let failed =
            |why| format!("the pod's identity in {} gives no login for {host}: {why}", registry.cloud());
        Some(password.map(|it| (user.to_owned(), it.value)).map_err(failed))
    }

    /// Has the login for `host` renewed.
    pub(crate) fn doubt_login(&self, host: &str) {
        self.0.tokens.doubt(if Registry::at(host) == Some(Registry::Google) { gcp::KEY } else { host });
    }
}

impl Inner {
    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }
}

/// The kubelet renews a token's file, so it is read each time.
async fn read(path: &str) -> Result<String, String> {
    let text = tokio::fs::read_to_string(path).await;
    text.map(|it| it.trim().to_owned()).map_err(|error| format!("cannot read {path}: {error}"))
}
