//! Starts helm so that it ends with sower, and within its memory.
//!
//! Only a process itself can ask to be ended with its parent. So sower starts its own program once more, under another
//! name, and that asks for it and then becomes helm.

use std::path::Path;

use tokio::process::Command;

/// The launcher's exit code if there is no helm, as a shell's would be.
pub(super) const NOT_FOUND: i32 = 127;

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

    const NAME: &str = "sower-helm";
    /// Whether this program's `main` can be a launcher. A test's cannot.
    static IS_LAUNCHER: AtomicBool = AtomicBool::new(false);

    pub(super) fn launch_if_asked() {
        let mut arguments = std::env::args_os();
        let (true, Some(parent), Some(helm)) =
            (arguments.next().is_some_and(|argument| argument == NAME), arguments.next(), arguments.next())
        else {
            return IS_LAUNCHER.store(true, Relaxed);
        };
        let most = Some(limits::HELM_MEMORY.most as u64);
        // It fails only if the limit is lower already.
        let _ = setrlimit(Resource::Data, Rlimit { current: most, maximum: most });
        let error = match set_parent_process_death_signal(Some(Signal::KILL)) {
            Err(error) => error.into(),
            Ok(()) if parent != *parent_id().to_string() => io::Error::other("sower has ended"),
            Ok(()) => process::Command::new(helm).args(arguments).exec(),
        };
        eprintln!("Error: cannot run helm: {error}");
        process::exit(if error.kind() == io::ErrorKind::NotFound { super::NOT_FOUND } else { 1 });
    }

    pub(super) fn command(helm: &Path) -> Option<Command> {
        IS_LAUNCHER.load(Relaxed).then(|| {
            let mut command = Command::new("/proc/self/exe");
            command.arg0(NAME).arg(process::id().to_string()).arg(helm).process_group(0);
            command
        })
    }
}

/// To be called first in `main`. In a process that was started to become helm, it does not return.
pub fn launch_helm_if_asked() {
    #[cfg(target_os = "linux")]
    linux::launch_if_asked();
}

/// A command that runs `helm`.
pub(super) fn command(helm: &Path) -> Command {
    #[cfg(target_os = "linux")]
    if let Some(command) = linux::command(helm) {
        return command;
    }
    Command::new(helm)
}
