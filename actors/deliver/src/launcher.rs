//! Starts helm, git and the like so that they end with sower, and within their memory.
//!
//! Only a process itself can ask to be ended with its parent. So sower starts its own program once more, under another
//! name, and that asks for it and then becomes the program.

use std::path::Path;

use tokio::process::Command;

/// The launcher's exit code if there is no such program, as a shell's would be.
pub(crate) const NOT_FOUND: i32 = 127;
/// The file, in the folder that git runs in, that ssh takes its options from.
pub(crate) const SSH_CONFIG: &str = "ssh_config";

#[cfg(target_os = "linux")]
mod linux {
    use std::{
        io,
        os::unix::process::{CommandExt, parent_id},
        path::Path,
        process,
        sync::atomic::{AtomicBool, Ordering::Relaxed},
    };

    use rustix::process::{Resource, Rlimit, Signal, set_parent_process_death_signal, setrlimit};
    use tokio::process::Command;

    use crate::limits;

    const NAME: &str = "sower-launcher";
    /// Set where git starts this program in place of ssh.
    const AS_SSH: &str = "SOWER_LAUNCH_SSH";
    /// Whether this program's `main` can be a launcher. A test's cannot.
    static IS_LAUNCHER: AtomicBool = AtomicBool::new(false);

    pub(super) fn launch_if_asked() {
        let mut arguments = std::env::args_os();
        let (true, Some(parent), Some(program)) =
            (arguments.next().is_some_and(|argument| argument == NAME), arguments.next(), arguments.next())
        else {
            if std::env::var_os(AS_SSH).is_some() {
                let mut ssh = process::Command::new("ssh");
                give_up("ssh", &ssh.args(["-F", super::SSH_CONFIG]).args(std::env::args_os().skip(1)).exec());
            }
            return IS_LAUNCHER.store(true, Relaxed);
        };
        let most = Some(limits::HELM_MEMORY.most as u64);
        // It fails only if the limit is lower already.
        let _ = setrlimit(Resource::Data, Rlimit { current: most, maximum: most });
        let error = match set_parent_process_death_signal(Some(Signal::KILL)) {
            Err(error) => error.into(),
            Ok(()) if parent != *parent_id().to_string() => io::Error::other("sower has ended"),
            Ok(()) => process::Command::new(&program).args(arguments).exec(),
        };
        give_up(&program.to_string_lossy(), &error)
    }

    fn give_up(program: &str, error: &io::Error) -> ! {
        eprintln!("Error: cannot run {program}: {error}");
        process::exit(if error.kind() == io::ErrorKind::NotFound { super::NOT_FOUND } else { 1 });
    }

    pub(super) fn ssh_for_git() -> Option<[(&'static str, String); 2]> {
        IS_LAUNCHER
            .load(Relaxed)
            .then(|| [("GIT_SSH", format!("/proc/{}/exe", process::id())), (AS_SSH, "1".into())])
    }

    pub(super) fn command(program: &Path) -> Option<Command> {
        IS_LAUNCHER.load(Relaxed).then(|| {
            let mut command = Command::new("/proc/self/exe");
            command.arg0(NAME).arg(process::id().to_string()).arg(program).process_group(0);
            command
        })
    }
}

/// To be called first in `main`. In a process that was started to become another program, it does not return.
pub fn launch_if_asked() {
    #[cfg(target_os = "linux")]
    linux::launch_if_asked();
}

/// A command that runs `program`.
pub(crate) fn command(program: &Path) -> Command {
    #[cfg(target_os = "linux")]
    if let Some(command) = linux::command(program) {
        return command;
    }
    Command::new(program)
}

/// The variables with which git gives ssh [`SSH_CONFIG`]. git's own way needs a shell, which sower's image lacks.
pub(crate) fn ssh_for_git() -> Vec<(&'static str, String)> {
    #[cfg(target_os = "linux")]
    if let Some(variables) = linux::ssh_for_git() {
        return variables.into();
    }
    vec![("GIT_SSH_COMMAND", format!("ssh -F {SSH_CONFIG}"))]
}
