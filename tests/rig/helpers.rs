//! Waiting, running commands, and reading what they say.

use std::{
    fmt::Debug,
    fs,
    path::{Path, PathBuf},
    process::{Output, Stdio},
    sync::LazyLock,
    time::{Duration, Instant},
};

use tokio::{io::AsyncWriteExt, process::Command};

pub(crate) const SOWER: &str = env!("CARGO_BIN_EXE_sower");
/// Only a failing test waits this long.
static PATIENCE: LazyLock<Duration> = LazyLock::new(|| {
    Duration::from_secs(std::env::var("SOWER_TEST_PATIENCE").map_or(180, |seconds| seconds.parse().unwrap()))
});

/// Tries `check` until it succeeds. If it never does, its last error is the test's message.
pub(crate) async fn eventually<T, E: Debug>(mut check: impl AsyncFnMut() -> Result<T, E>) -> T {
    let deadline = Instant::now() + *PATIENCE;
    loop {
        match check().await {
            Ok(value) => return value,
            Err(error) => assert!(Instant::now() < deadline, "still {error:?}"),
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

/// A path in the folder of real add-ons and recorded cases.
pub(crate) fn data(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("SOWER_TEST_DATA").expect("SOWER_TEST_DATA is not set")).join(path)
}

/// Runs a command of sower that needs no hub.
pub(crate) async fn offline(arguments: &[&str], input: &str) -> Output {
    run(Command::new(SOWER).args(arguments).env_remove("SOWER_NAMESPACE"), input).await
}

/// Serves `routes` on loopback until the test ends, and gives their URL.
pub(crate) async fn serve(routes: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    url
}

pub(crate) async fn run(command: &mut Command, input: &str) -> Output {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    // A command that fails early does not read its input.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes()).await;
    tokio::time::timeout(*PATIENCE * 2, child.wait_with_output()).await.expect("a command hangs").unwrap()
}

/// The standard output of a command that must have succeeded.
#[track_caller]
pub(crate) fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The standard error of a command that must have ended with `code`.
#[track_caller]
pub(crate) fn failed(output: Output, code: i32) -> String {
    let error = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(code), "{error}");
    error
}

#[track_caller]
pub(crate) fn mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}

pub(crate) fn write_files(folder: &Path, files: &[(&str, &str)]) -> PathBuf {
    for (name, content) in files {
        fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        fs::write(folder.join(name), content).unwrap();
    }
    folder.to_owned()
}
