//! Serves a Git repository on this machine, for reading only, through `git http-backend`.

use std::{
    io,
    path::{Path, PathBuf},
    process::Stdio,
};

use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, Method, StatusCode, Uri, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use tokio::{io::AsyncWriteExt, process::Command};

/// The routes below the URL of the repository whose `.git` folder is `git_dir`.
pub fn git_routes(git_dir: &Path) -> Router {
    let serve =
        async |State(git_dir): State<PathBuf>, method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let answer = backend(&git_dir, &method, &uri, &headers, &body).await;
            answer.unwrap_or_else(|error| {
                (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response()
            })
        };
    Router::new()
        .route("/info/refs", get(serve))
        .route("/git-upload-pack", post(serve))
        .with_state(git_dir.to_owned())
}

async fn backend(
    git_dir: &Path,
    method: &Method,
    uri: &Uri,
    headers: &HeaderMap,
    body: &[u8],
) -> io::Result<Response> {
    let mut git = Command::new("git");
    git.arg("http-backend").env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    git.env("GIT_PROJECT_ROOT", git_dir).env("GIT_HTTP_EXPORT_ALL", "1").env("PATH_INFO", uri.path());
    git.env("REQUEST_METHOD", method.as_str()).env("QUERY_STRING", uri.query().unwrap_or_default());
    let passed = [
        ("CONTENT_TYPE", "content-type"),
        ("HTTP_CONTENT_ENCODING", "content-encoding"),
        ("GIT_PROTOCOL", "git-protocol"),
    ];
    git.envs(
        passed.into_iter().filter_map(|(variable, name)| Some((variable, headers.get(name)?.to_str().ok()?))),
    );
    let mut git =
        git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true).spawn()?;
    git.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?.write_all(body).await?;

    let mut output = Bytes::from(git.wait_with_output().await?.stdout);
    let end = output.windows(4).position(|it| it == b"\r\n\r\n").ok_or(io::ErrorKind::InvalidData)?;
    let head = String::from_utf8_lossy(&output.split_to(end + 4)).into_owned();
    let field = |name: &str| head.lines().find_map(|line| line.strip_prefix(name));
    let status = field("Status: ").and_then(|status| status.get(..3)?.parse().ok()).unwrap_or(StatusCode::OK);
    Ok((status, [(header::CONTENT_TYPE, field("Content-Type: ").unwrap_or("text/plain"))], output)
        .into_response())
}
