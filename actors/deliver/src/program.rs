//! Runs git, kustomize and cosign: in a folder of their own, with an empty environment, and within limits.

use std::{fs, io, path::Path, process::Stdio, time::Duration};

use rustix::process::{Pid, Signal, kill_process_group};
use sower_proto::stalled;
use tempfile::TempDir;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::Command,
};

use crate::{Failure, launcher, limits::Limit};

/// What a program that reaches a server keeps of sower's environment.
const FOR_THE_NETWORK: [&str; 8] = [
    "PATH",
    "HTTPS_PROXY",
    "https_proxy",
    "http_proxy",
    "NO_PROXY",
    "no_proxy",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
];
const LONGEST_COMPLAINT: u64 = 64 << 10;

/// A program's home and working folder. Only this user can read it, and it is removed when dropped.
pub(crate) struct Workspace {
    program: &'static str,
    folder: TempDir,
}

/// What a program that has ended gave: its output, or else its complaint.
pub(crate) type Ended = Result<Vec<u8>, String>;

impl Workspace {
    pub(crate) fn new(program: &'static str) -> Result<Self, Failure> {
        let mut folder = tempfile::Builder::new();
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let folder = folder.prefix("sower-").permissions(private).tempdir();
        Ok(Self { program, folder: folder.map_err(|error| broken(program, &error.kind().into()))? })
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }

    /// ssh refuses a key that others could read, so no file here is.
    pub(crate) fn write(&self, name: &str, content: &[u8]) -> Result<(), Failure> {
        let write = |path: &Path| {
            use std::{io::Write, os::unix::fs::OpenOptionsExt};
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            fs::File::options()
                .write(true)
                .create(true)
                .truncate(true)
                .mode(0o600)
                .open(path)?
                .write_all(content)
        };
        write(&self.path().join(name)).map_err(|error| broken(self.program, &error))
    }

    /// A command that runs `program` here.
    pub(crate) fn command(&self, program: &str) -> Command {
        let mut command = launcher::command(program.as_ref());
        command.current_dir(self.path()).env_clear().env("HOME", self.path()).env("LC_ALL", "C");
        command.envs(FOR_THE_NETWORK.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command
    }

    /// `text` without the name of this folder, so that the same fault reads the same each time.
    pub(crate) fn without_path(&self, text: &str) -> String {
        let real = self.path().canonicalize().unwrap_or_else(|_| self.path().to_owned());
        [&*real, self.path()]
            .iter()
            .fold(text.to_owned(), |text, path| text.replace(&format!("{}/", path.display()), ""))
    }
}

/// Runs `command`, which is of `program`, with `input`. `None` if it has not ended within `deadline`.
pub(crate) async fn run(
    program: &str,
    command: &mut Command,
    input: &[u8],
    limit: Limit,
    deadline: Duration,
) -> Result<Option<Ended>, Failure> {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .kill_on_drop(true);
    let failed = |error| broken(program, &error);
    let mut child = command.spawn().map_err(failed)?;
    let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let work = async {
        let write = async {
            if let Some(mut stdin) = stdin {
                // A program that has stopped reading says why itself.
                let _ = stdin.write_all(input).await;
            }
            Ok(())
        };
        let output = async {
            let output = read(stdout, limit.most as u64 + 1).await.map_err(failed)?;
            limit.check(output.len()).map(|()| output)
        };
        let complaint = async { read(stderr, LONGEST_COMPLAINT).await.map_err(failed) };
        let ((), output, complaint) = futures::try_join!(write, output, complaint)?;
        let status = child.wait().await.map_err(failed)?;
        group.0 = None;
        match status.code() {
            Some(0) => Ok(Ok(output)),
            Some(launcher::NOT_FOUND) => Err(failed(io::ErrorKind::NotFound.into())),
            _ if complaint.is_empty() => Ok(Err(format!("it ended with {status}"))),
            _ => Ok(Err(String::from_utf8_lossy(&complaint).into_owned())),
        }
    };
    tokio::time::timeout(deadline, work).await.ok().transpose()
}

/// Ends what a program has started, such as git's ssh, if the program is given up.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        // It fails only if all of them have ended.
        let _ = self.0.map(|group| kill_process_group(group, Signal::KILL));
    }
}

pub(crate) async fn read(pipe: Option<impl AsyncRead + Unpin>, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.ok_or(io::ErrorKind::BrokenPipe)?.take(most).read_to_end(&mut bytes).await?;
    Ok(bytes)
}

pub(crate) fn missing(program: &str) -> Failure {
    Failure(stalled!(ProgramMissing, "there is no {program} program; install it on sower's PATH"))
}

fn broken(program: &str, error: &io::Error) -> Failure {
    match error.kind() {
        io::ErrorKind::NotFound => missing(program),
        _ => Failure(stalled!(FetchFailed, "cannot run {program}: {error}")),
    }
}
