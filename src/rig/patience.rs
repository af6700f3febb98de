//! Waiting, and running commands.

use std::{
    fmt::Debug,
    process::{Output, Stdio},
    sync::LazyLock,
    time::{Duration, Instant},
};

use tokio::{io::AsyncWriteExt, process::Command};

/// Only a failing test waits this long.
static PATIENCE: LazyLock<Duration> = LazyLock::new(|| {
    Duration::from_secs(std::env::var("SOWER_TEST_PATIENCE").map_or(180, |seconds| seconds.parse().unwrap()))
});

/// Tries `check` until it succeeds. If it never does, its last error is the test's message.
///
/// It gives up after 180 s, or after `SOWER_TEST_PATIENCE` seconds.
pub async fn eventually<T, E: Debug>(mut check: impl AsyncFnMut() -> Result<T, E>) -> T {
    let begun = Instant::now();
    loop {
        match check().await {
            Ok(value) => return value,
            Err(error) => {
                // In short lines, since a viewer of logs may drop a long one whole.
                let lines = || {
                    format!("{error:?}")
                        .chars()
                        .collect::<Vec<_>>()
                        .chunks(200)
                        .map(String::from_iter)
                        .collect::<Vec<_>>()
                };
                assert!(begun.elapsed() < *PATIENCE, "still {}", lines().join("\n"));
            }
        }
        // Asking takes the cores from what is waited for.
        let pause = (begun.elapsed() / 5).clamp(Duration::from_millis(25), Duration::from_millis(250));
        tokio::time::sleep(pause).await;
    }
}

/// Runs `command` to its end, with `input` on its standard input.
pub async fn run(command: &mut Command, input: &str) -> Output {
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
pub fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The standard error of a command that must have ended with `code`.
#[track_caller]
pub fn failed(output: Output, code: i32) -> String {
    let error = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(code), "{error}");
    error
}
