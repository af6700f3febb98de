//! Child processes that cannot outlive this one.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs::{self, File},
    net::{Ipv4Addr, TcpListener},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use parking_lot::Mutex;
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};

pub(super) const STARTS_WITHIN: Duration = Duration::from_mins(3);

/// Runs a shell command when dropped, or when this process dies in any way: either closes its pipe.
pub(super) struct Watchdog(Child);

impl Watchdog {
    /// `argument` is `$0` in `script`.
    pub(super) fn new(script: &str, argument: &OsStr) -> anyhow::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").arg(format!("read _; {script}")).arg(argument);
        // In a group of its own, Ctrl-C does not reach it.
        shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self(shell.spawn().context("cannot run /bin/sh")?))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // `wait` closes the pipe first.
        let _ = self.0.wait();
    }
}

/// A running program. It is killed, with its children, when this is dropped or this process dies.
pub struct Process {
    child: Mutex<Child>,
    log: PathBuf,
    _watchdog: Watchdog,
}

impl Process {
    /// Starts `command`, with its output in the file `log`.
    pub fn spawn(mut command: Command, log: &Path) -> anyhow::Result<Self> {
        let watchdog = Watchdog::new("kill -KILL 0", "watchdog".as_ref())?;
        let output = File::create(log).with_context(|| format!("cannot write {}", log.display()))?;
        command.process_group(watchdog.0.id().try_into()?);
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        let child =
            command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        Ok(Self { child: Mutex::new(child), log: log.to_owned(), _watchdog: watchdog })
    }

    /// Its process ID.
    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    /// All that it has printed.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// How it ended, if it has.
    pub fn ended(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().ok().flatten()
    }

    /// Sends it `signal`, unless it has ended.
    pub fn signal(&self, signal: Signal) -> anyhow::Result<()> {
        let mut child = self.child.lock();
        // Until it is waited for, its ID cannot pass to another process.
        if child.try_wait()?.is_none() {
            kill_process(Pid::from_child(&child), signal)?;
        }
        Ok(())
    }

    /// An error, with the end of its log, if it has ended.
    pub fn check(&self) -> anyhow::Result<()> {
        self.ended().map_or(Ok(()), |status| self.fail(&format!("ended with {status}")))
    }

    /// Waits until `is_ready`, and fails if the program ends first.
    pub(super) async fn await_ready<F: Future<Output = bool>>(
        &self,
        is_ready: impl Fn() -> F,
    ) -> anyhow::Result<()> {
        self.await_ready_within(STARTS_WITHIN, is_ready).await
    }

    pub(super) async fn await_ready_within<F: Future<Output = bool>>(
        &self,
        patience: Duration,
        is_ready: impl Fn() -> F,
    ) -> anyhow::Result<()> {
        match within(patience, is_ready, || self.check()).await? {
            true => Ok(()),
            false => self.fail(&format!("was not ready within {patience:?}")),
        }
    }

    /// Likewise, until it has printed `text`.
    pub(super) async fn await_output(&self, text: &str) -> anyhow::Result<()> {
        self.await_ready(|| async { self.output().lines().any(|line| line == text) }).await
    }

    fn fail(&self, what: &str) -> anyhow::Result<()> {
        bail!("the program behind {} {what}:\n{}", self.log.display(), last_words(&self.output()))
    }
}

/// The variables of this process that tune the servers, which are written in Go.
pub(super) fn go_settings() -> impl Iterator<Item = (&'static str, std::ffi::OsString)> {
    ["GOGC", "GOMAXPROCS"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)))
}

/// Whether `is_ready` comes true in time. It gives up once `check` fails.
pub(super) async fn within<F: Future<Output = bool>>(
    patience: Duration,
    is_ready: impl Fn() -> F,
    check: impl Fn() -> anyhow::Result<()>,
) -> anyhow::Result<bool> {
    let deadline = Instant::now() + patience;
    while !is_ready().await {
        check()?;
        if Instant::now() > deadline {
            return Ok(false);
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(true)
}

/// Runs `command` to its end, and gives what it printed. If it fails, the error has its complaint.
pub(crate) async fn run(command: &mut Command) -> anyhow::Result<String> {
    let program = command.get_program().display().to_string();
    let mut command = tokio::process::Command::from(std::mem::replace(command, Command::new("")));
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await;
    let output = output.with_context(|| format!("cannot run {program}"))?;
    if !output.status.success() {
        bail!("{}", String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("Error: "));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The end of a log, or the start of a Go program's crash report, which goes on for thousands of lines.
fn last_words(log: &str) -> String {
    const LINES: usize = 8;
    let lines: Vec<_> = log.lines().collect();
    let crash =
        lines.iter().position(|line| line.starts_with("panic: ") || line.starts_with("fatal error: "));
    let first = crash.unwrap_or(lines.len().saturating_sub(LINES));
    lines[first..lines.len().min(first + LINES)].join("\n")
}

impl Drop for Process {
    fn drop(&mut self) {
        let mut child = self.child.lock();
        let _ = child.kill();
        let _ = child.wait();
    }
}

/// A loopback port that is free now. It is below the range that outgoing connections draw from, so only
/// another server can take it before its own does.
pub fn free_port() -> anyhow::Result<u16> {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    let mut given = GIVEN.lock();
    let mut candidates = std::iter::repeat_with(|| fastrand::u16(10_000..30_000)).take(1000);
    let free = candidates
        .find(|port| given.insert(*port) && TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok());
    free.context("there is no free port on 127.0.0.1")
}

#[cfg(test)]
mod tests {
    use super::last_words;

    #[test]
    fn a_crash_is_told_from_its_start_and_any_other_log_by_its_end() {
        let stacks = "goroutine\n".repeat(20) + "last";
        assert!(last_words(&format!("first\nfatal error: why\n{stacks}")).starts_with("fatal error: why\n"));
        assert_eq!(last_words(&stacks), "goroutine\n".repeat(7) + "last");
        assert_eq!(last_words(""), "");
    }
}
