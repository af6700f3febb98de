//! Real Git repositories, served by `git http-backend` and by `sshd`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use axum::{
    Router,
    extract::Request,
    http::{StatusCode, header},
    middleware::{self, Next},
    response::IntoResponse,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sower::sandbox::{Node, Process, User, free_port, git_routes};

use super::{LOGIN, Rig, eventually, serve, succeeded, write_files};

/// A working copy, whose commits are served at once.
pub(crate) struct Git {
    pub(crate) folder: PathBuf,
    /// Over plain HTTP. It takes [`LOGIN`] or none, until `server` says otherwise.
    pub(crate) url: String,
    pub(crate) server: Arc<Mutex<Server>>,
}

#[derive(Default)]
pub(crate) struct Server {
    pub(crate) needs_login: bool,
    pub(crate) is_down: bool,
    pub(crate) hangs: bool,
    /// How many requests for a pack it has had.
    pub(crate) fetches: usize,
}

impl Git {
    /// With one commit of `files`.
    pub(crate) async fn new(rig: &Rig, files: &[(&str, &str)]) -> Self {
        let (folder, server) = (rig.folder.join("platform"), Arc::new(Mutex::new(Server::default())));
        let state = server.clone();
        let guard = move |request: Request, next: Next| guard(state.clone(), request, next);
        let routes = Router::new()
            .nest("/platform.git", git_routes(&folder.join(".git")))
            .layer(middleware::from_fn(guard));
        let git = Self { url: serve(routes).await + "/platform.git", folder, server };
        fs::create_dir(&git.folder).unwrap();
        git.run(&["init", "--initial-branch=main"]);
        git.run(&["remote", "add", "origin", &git.url]);
        git.commit(files);
        git
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> String {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]).args(arguments);
        git.env("HOME", self.folder.parent().unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
        succeeded(git.current_dir(&self.folder).output().unwrap()).trim().to_owned()
    }

    /// Commits `files` with all other changes, and gives the commit.
    pub(crate) fn commit(&self, files: &[(&str, &str)]) -> String {
        write_files(&self.folder, files);
        self.run(&["add", "--all"]);
        self.run(&["commit", "--allow-empty", "--message=Change"]);
        self.run(&["rev-parse", "HEAD"])
    }

    pub(crate) fn link(&self, path: &str, target: &str) {
        fs::create_dir_all(self.folder.join(path).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, self.folder.join(path)).unwrap();
    }

    /// The spec of a Repository for it, with `more`. It is polled only when asked.
    pub(crate) fn spec(&self, mut more: Value) -> Value {
        for (key, value) in [("url", json!(self.url)), ("plainHttp", json!(true)), ("interval", json!("1h"))]
        {
            more.as_object_mut().unwrap().entry(key).or_insert(value);
        }
        more
    }

    /// The same over TLS: the server, the URL, and the file of its certificate authority.
    pub(crate) async fn over_tls(&self, rig: &Rig) -> (Process, String, PathBuf) {
        // The hub's certificate is for 127.0.0.1, and so serves here too.
        let keys = rig.hub.cluster.kubeconfig_file(User::Admin).parent().unwrap().to_owned();
        let (port, plain, mut socat) =
            (free_port().unwrap(), self.url.split('/').nth(2).unwrap(), Command::new("socat"));
        let listen =
            format!("OPENSSL-LISTEN:{port},bind=127.0.0.1,fork,verify=0,cert=server.crt,key=server.key");
        socat.args(["-d", "-d"]).args([listen, format!("TCP:{plain}")]).current_dir(&keys);
        (
            listening(socat, &rig.folder.join("socat.log")).await,
            format!("https://127.0.0.1:{port}/platform.git"),
            keys.join("ca.crt"),
        )
    }

    /// The same over SSH: the server, the URL, and the line for known_hosts. It lets in the key `identity`, and
    /// listens on loopback, or else where the pods of `node` reach it.
    pub(crate) async fn over_ssh(&self, rig: &Rig, node: Option<&Node>) -> (Process, String, String) {
        let host = node.map_or(std::net::Ipv4Addr::LOCALHOST, Node::address);
        let (port, folder, host_key) = (free_port().unwrap(), rig.folder.display(), ssh_key(rig, "host"));
        ssh_key(rig, "identity");
        if rustix::process::geteuid().is_root() {
            fs::create_dir_all("/run/sshd").unwrap();
        }
        let config = format!(
            "ListenAddress {host}:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/identity.pub\n\
             StrictModes no\nPasswordAuthentication no\nUsePAM yes\nPidFile none\n"
        );
        write_files(&rig.folder, &[("sshd_config", &config)]);
        let program = Path::new("/usr/sbin/sshd");
        let mut sshd = node.map_or_else(|| Command::new(program), |node| node.on_its_network(program));
        sshd.args(["-D", "-e", "-f"]).arg(rig.folder.join("sshd_config"));
        let user = succeeded(Command::new("id").arg("-un").output().unwrap());
        let url = format!("ssh://{}@{host}:{port}{}", user.trim(), self.folder.display());
        (listening(sshd, &rig.folder.join("sshd.log")).await, url, format!("[{host}]:{port} {host_key}"))
    }
}

async fn listening(command: Command, log: &Path) -> Process {
    let server = Process::spawn(command, log).unwrap();
    eventually(async || {
        server.output().contains("listening on").then_some(()).ok_or_else(|| server.output())
    })
    .await;
    server
}

/// Makes the key `name` in the test's folder, and gives its public half.
pub(crate) fn ssh_key(rig: &Rig, name: &str) -> String {
    let mut keygen = Command::new("ssh-keygen");
    succeeded(
        keygen.args(["-q", "-t", "ed25519", "-N", "", "-f", name]).current_dir(&rig.folder).output().unwrap(),
    );
    fs::read_to_string(rig.folder.join(format!("{name}.pub"))).unwrap()
}

async fn guard(server: Arc<Mutex<Server>>, request: Request, next: Next) -> axum::response::Response {
    let login = format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{}", LOGIN.0, LOGIN.1)));
    let given = request.headers().get(header::AUTHORIZATION).map(|given| given.to_str().unwrap().to_owned());
    let Server { needs_login, is_down, hangs, .. } = *server.lock();
    if hangs {
        std::future::pending::<()>().await;
    }
    if is_down {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    if given.as_ref().map_or(needs_login, |given| *given != login) {
        // git prints what a server says.
        return (StatusCode::UNAUTHORIZED, format!("{given:?} is wrong")).into_response();
    }
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    server.lock().fetches += usize::from(String::from_utf8_lossy(&body).contains("command=fetch"));
    next.run(Request::from_parts(head, body.into())).await
}

impl Rig {
    /// Applies the Repository `platform` for `git`, with `more` in its spec, and waits until it is ready.
    pub(crate) async fn follow(&self, git: &Git, more: Value) {
        self.hub.put("Repository", "platform", git.spec(more)).await;
        self.hub.ready("Repository", "platform").await;
    }

    /// Does `sower requeue --repository platform`. Gives what it prints, or its error.
    pub(crate) async fn look(&self) -> Result<String, String> {
        let output = self.cli(&["requeue", "--repository", "platform"], "").await;
        match output.status.success() {
            true => Ok(String::from_utf8(output.stdout).unwrap()),
            false => Err(String::from_utf8(output.stderr).unwrap()),
        }
    }

    /// Commits `files`, and has the Repository `platform` accept that. Gives the start of the commit's hash.
    pub(crate) async fn push(&self, git: &Git, files: &[(&str, &str)]) -> String {
        let commit = git.commit(files)[..10].to_owned();
        super::mentions(&self.look().await.unwrap(), &[&commit]);
        commit
    }

    /// Applies a Package of the folder `path` in the Repository `platform`, with further fields of the spec.
    pub(crate) async fn git_package(&self, name: &str, path: &str, mut spec: Value) {
        spec["source"] = json!({"git": {"repository": "platform", "path": path}});
        self.hub.put("Package", name, spec).await;
    }

    /// Applies a Secret with these keys.
    pub(crate) async fn secret_with(&self, name: &str, data: Value) {
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data});
        self.hub.apply(&secret.to_string()).await;
    }

    /// The generation of each Installation.
    pub(crate) async fn generations(&self) -> Vec<i64> {
        self.hub
            .list("Installation")
            .await
            .iter()
            .map(|it| it["metadata"]["generation"].as_i64().unwrap())
            .collect()
    }

    /// Waits until [`versions`](Self::versions) are `wanted`.
    pub(crate) async fn versions_become(&self, wanted: &str) {
        eventually(async || Some(self.versions().await).filter(|now| now != wanted).map_or(Ok(()), Err))
            .await;
    }
}
