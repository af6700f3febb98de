//! One control plane.

use std::os::unix::fs::DirBuilderExt;
use std::{
    fs,
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use anyhow::Context;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{Api, Client};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sower_deliver::connect::{Allowed, seed_client};
use sower_runtime::Runtime;

use super::{
    Audit, Binaries, Mark, Network, Node, PortForward, Process, Request, Signal, User, audit,
    credentials::Credentials, process::free_port, stand_in,
};

/// The controllers that work without nodes and that add-ons count on.
const CONTROLLERS: &str = "garbagecollector,namespace,serviceaccount,serviceaccount-token,pvc-protection,ttl-after-finished,clusterrole-aggregation";

/// What an API server needs in order to call its kubelet and aggregated APIs.
const ON_A_NODE: &str = "--kubelet-preferred-address-types=InternalIP --kubelet-certificate-authority=ca.crt
    --kubelet-client-certificate=client.crt --kubelet-client-key=client.key
    --proxy-client-cert-file=client.crt --proxy-client-key-file=client.key
    --requestheader-client-ca-file=ca.crt --requestheader-allowed-names=kube-apiserver
    --requestheader-username-headers=X-Remote-User --requestheader-group-headers=X-Remote-Group
    --requestheader-extra-headers-prefix=X-Remote-Extra-";

/// What pods call their own API server.
const NAMES_IN_CLUSTER: [&str; 4] =
    ["10.96.0.1", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"];

/// etcd, kube-apiserver and kube-controller-manager, reached on loopback. Dropping it kills them.
pub struct Cluster {
    name: String,
    folder: PathBuf,
    address: SocketAddr,
    credentials: Credentials,
    stand_in: Option<Runtime>,
    /// The last started comes first, and so ends first.
    processes: Mutex<Vec<Process>>,
    /// With the way from loopback to the API server on it.
    node: Option<(Node, PortForward)>,
}

impl Cluster {
    /// Starts a cluster with its files below `sandbox`, and waits until it is ready.
    pub async fn start(binaries: &Binaries, sandbox: &Path, name: &str) -> anyhow::Result<Self> {
        Self::start_with(binaries, sandbox, name, Audit::Bodies).await
    }

    /// Likewise, with a choice of what it logs.
    #[doc(hidden)]
    pub async fn start_with(
        binaries: &Binaries,
        sandbox: &Path,
        name: &str,
        audit: Audit,
    ) -> anyhow::Result<Self> {
        let mut cluster = Self::prepare(sandbox, name, audit, &[])?;
        cluster.start_servers(binaries).await.with_context(|| format!("cannot start the cluster {name}"))?;
        cluster.stand_in = Some(stand_in::start(cluster.client(User::Admin)?).await?);
        Ok(cluster)
    }

    /// Starts a cluster with a real node on `network`, in place of the stand-in.
    #[doc(hidden)]
    pub async fn start_with_node(
        binaries: &Binaries,
        sandbox: &Path,
        name: &str,
        network: &Arc<Network>,
    ) -> anyhow::Result<Self> {
        let mut names = vec![Network::host_name(name), network.address(name)?.to_string()];
        names.extend(NAMES_IN_CLUSTER.map(str::to_owned));
        let mut cluster = Self::prepare(sandbox, name, Audit::Bodies, &names)?;
        let started = async {
            let node = Node::new(network, binaries, &cluster.folder, name).await?;
            let forward = node.forward(cluster.address.port(), cluster.address).await?;
            cluster.node = Some((node, forward));
            cluster.start_servers(binaries).await?;
            cluster.node().context("it has no node")?.join(cluster.client(User::Admin)?).await
        };
        started.await.with_context(|| format!("cannot start the cluster {name}"))?;
        Ok(cluster)
    }

    /// Writes its folder. Its API server is known by `names` too.
    fn prepare(sandbox: &Path, name: &str, audit: Audit, names: &[String]) -> anyhow::Result<Self> {
        let folder = sandbox.join("clusters").join(name);
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        fs::write(folder.join("audit.yaml"), audit.policy())?;
        let cluster = Self {
            name: name.to_owned(),
            address: (Ipv4Addr::LOCALHOST, free_port()?).into(),
            credentials: Credentials::generate(&folder, names)?,
            folder,
            stand_in: None,
            processes: Mutex::default(),
            node: None,
        };
        for user in [User::Admin, User::Sower] {
            fs::write(cluster.kubeconfig_file(user), cluster.kubeconfig(user))?;
        }
        Ok(cluster)
    }

    /// Stops the servers, has `change` work on etcd's data folder, and starts them again at the same address.
    pub async fn restart(&self, binaries: &Binaries, change: impl FnOnce(&Path)) -> anyhow::Result<()> {
        self.processes.lock().clear();
        change(&self.folder.join("etcd"));
        self.start_servers(binaries).await
    }

    async fn start_servers(&self, binaries: &Binaries) -> anyhow::Result<()> {
        let port = self.address.port();
        // Only the owner of the folder can reach these sockets, so they need no TLS. etcd wants a port in each name.
        let flags = "--data-dir=etcd --unsafe-no-fsync --initial-cluster=default=unix://peer:0
             --listen-client-urls=unix://etcd:0 --advertise-client-urls=unix://etcd:0
             --listen-peer-urls=unix://peer:0 --initial-advertise-peer-urls=unix://peer:0";
        let socket = self.folder.join("etcd:0");
        // A killed etcd leaves its socket, which would pass for that of the new one.
        let _ = fs::remove_file(&socket);
        self.spawn(&binaries.etcd, "etcd", flags, || async { socket.exists() }).await?;

        let (reach, controllers) = match self.node() {
            None => (
                "--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none"
                    .into(),
                CONTROLLERS,
            ),
            Some(node) => (format!("--advertise-address={} {ON_A_NODE}", node.address()), "*"),
        };
        // With aggregator routing, webhooks and aggregated APIs are looked up by endpoint. Without a node there are
        // none, so the server never dials a Service's address, which would be off this machine.
        let flags = format!(
            "{reach} --secure-port={port}
             --tls-cert-file=server.crt --tls-private-key-file=server.key --cert-dir=.
             --etcd-servers=unix://etcd:0 --token-auth-file=tokens.csv --anonymous-auth=false
             --authorization-mode=RBAC --service-account-issuer=https://127.0.0.1:{port}
             --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key
             --service-cluster-ip-range=10.96.0.0/16 --allow-privileged
             --enable-aggregator-routing --profiling=false --client-ca-file=ca.crt
             --audit-policy-file=audit.yaml --audit-log-path=audit.log --audit-log-maxbackup=1
             --audit-log-maxsize=1000"
        );
        let client = self.client(User::Admin)?;
        let ready = || async {
            let Ok(request) = axum::http::Request::get("/readyz").body(Vec::new()) else { return false };
            client.request_text(request).await.is_ok()
        };
        self.spawn(&binaries.api_server, "kube-apiserver", &flags, ready).await?;

        let flags = format!(
            "--kubeconfig=admin.kubeconfig --controllers={controllers} --leader-elect=false --secure-port=0
             --service-account-private-key-file=accounts.key --root-ca-file=ca.crt --kube-api-qps=200
             --kube-api-burst=400 --flex-volume-plugin-dir=volume-plugins"
        );
        let accounts = Api::<ServiceAccount>::namespaced(client.clone(), "default");
        let works = || async { accounts.get("default").await.is_ok() };
        self.spawn(&binaries.controller_manager, "kube-controller-manager", &flags, works).await
    }

    /// Paths in `flags` are relative to the cluster's folder, so none has a space in it.
    async fn spawn<F: Future<Output = bool>>(
        &self,
        program: &Path,
        name: &str,
        flags: &str,
        is_ready: impl Fn() -> F,
    ) -> anyhow::Result<()> {
        let on_host = || {
            let mut command = Command::new(program);
            // The user's proxy and ETCD_* settings are not meant for these.
            command.current_dir(&self.folder).env_clear();
            command
        };
        let mut command = self.node().map_or_else(on_host, |node| node.command(name));
        command.args(flags.split_whitespace());
        command.envs(super::process::go_settings());
        let process = Process::spawn(command, &self.folder.join(format!("{name}.log")))?;
        process.await_ready(is_ready).await?;
        self.processes.lock().insert(0, process);
        Ok(())
    }

    /// Its name, and that of its context.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where its API server listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Its node, if it has one.
    #[doc(hidden)]
    pub fn node(&self) -> Option<&Node> {
        self.node.as_ref().map(|(node, _)| node)
    }

    /// A new connection.
    pub fn client(&self, user: User) -> anyhow::Result<Client> {
        seed_client(self.kubeconfig(user).as_bytes(), &Allowed::default()).map_err(anyhow::Error::msg)
    }

    /// A kubeconfig with inline credentials.
    pub fn kubeconfig(&self, user: User) -> String {
        Self::kubeconfig_of(std::slice::from_ref(self), user)
    }

    /// Likewise, for a pod on the network of its node.
    #[doc(hidden)]
    pub fn kubeconfig_for_pods(&self, user: User) -> String {
        let from_pods = format!("https://{}:{}", Network::host_name(&self.name), self.address.port());
        self.kubeconfig(user).replace(&format!("https://{}", self.address), &from_pods)
    }

    /// A file that holds [`Cluster::kubeconfig`].
    pub fn kubeconfig_file(&self, user: User) -> PathBuf {
        self.folder.join(format!("{user:?}.kubeconfig").to_lowercase())
    }

    /// A kubeconfig with a context for each of `clusters`. The first is current.
    pub(crate) fn kubeconfig_of(clusters: &[Self], user: User) -> String {
        let each = |key: &str, fields: &dyn Fn(&Self) -> Value| -> Value {
            clusters.iter().map(|cluster| json!({"name": cluster.name, key: fields(cluster)})).collect()
        };
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": clusters.first().map(Self::name),
            "contexts": each("context", &|cluster| json!({"cluster": cluster.name, "user": cluster.name})),
            "users": each("user", &|cluster| json!({"token": cluster.credentials.token(user)})),
            "clusters": each("cluster", &|cluster| json!({
                "server": format!("https://{}", cluster.address),
                "certificate-authority-data": cluster.credentials.authority,
            })),
        });
        format!("{kubeconfig:#}\n")
    }

    /// The present end of the API server's audit log.
    pub fn mark(&self) -> anyhow::Result<Mark> {
        Mark::end_of(&self.folder.join("audit.log"))
    }

    /// Every request that sower has made since then, Leases aside.
    pub fn requests(&self, since: Mark) -> anyhow::Result<Vec<Request>> {
        audit::requests(&self.folder.join("audit.log"), since)
    }

    /// Every ConfigMap that [`User::Sower`] has applied since then, as it was sent, in order.
    #[doc(hidden)]
    pub fn applied_config_maps(&self, since: Mark) -> anyhow::Result<Vec<Value>> {
        audit::config_maps(&self.folder.join("audit.log"), since)
    }

    /// Sends `signal` to its servers. `STOP` freezes them, and `CONT` ends that.
    pub fn signal(&self, signal: Signal) -> anyhow::Result<()> {
        self.processes.lock().iter().try_for_each(|process| process.signal(signal))
    }

    /// An error if one of its servers has ended.
    pub fn check(&self) -> anyhow::Result<()> {
        self.processes.lock().iter().try_for_each(Process::check)?;
        self.node().map_or(Ok(()), Node::check)
    }
}
