//! The command line. It exits with 0 on success, 1 on failure and 2 on wrong usage, and with more for what a check finds.

mod agent;
mod complete;
mod confirm;
mod eject;
mod history;
mod hub;
#[cfg(feature = "sandbox")]
mod image;
mod import;
mod inquire;
#[cfg(feature = "sandbox")]
mod install;
mod listen;
mod moves;
mod orders;
mod output;
mod package;
mod pin;
mod plan;
mod reach;
mod recovery;
mod removals;
mod replica;
mod repository;
mod requeue;
mod restore;
mod retire;
mod rollout;
mod run;
#[cfg(feature = "sandbox")]
mod sandbox;
mod screen;
mod seed;
mod status;
mod tree;
mod ui;
mod versions;
mod watch;
mod why;

use std::{io, process::ExitCode};

use clap::{Parser, Subcommand};
use sower_fleet::Additions;
use sower_proto::names;
use sower_runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

use self::{hub::HubArgs, output::Objects};

/// Keeps add-ons on a fleet of Kubernetes clusters
#[derive(Parser)]
#[command(name = "sower", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Hub")]
    hub: HubArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Run the service
    Run(Box<run::Args>),
    /// Start a local hub and seeds, with sower and an example fleet running
    #[cfg(feature = "sandbox")]
    Sandbox(sandbox::Args),
    /// Serve the sandbox's example
    #[cfg(feature = "sandbox")]
    #[command(hide = true)]
    ServeGit(sandbox::ServeGit),
    /// Put sower on the hub as pods, or upgrade it
    #[cfg(feature = "sandbox")]
    Install(Box<install::Args>),
    /// Make sower's container image, without a container engine
    #[cfg(feature = "sandbox")]
    Image(image::Args),
    /// Register or retire a cluster
    #[command(subcommand)]
    Seed(seed::Command),
    /// Print a Package for a chart or for manifests
    Package(package::Args),
    /// Show the fleet, problems first
    Status(status::Args),
    /// Show why an add-on is on a seed, what it waits for, or why it is not there
    Why(why::Args),
    /// Show which versions of each add-on run on which seeds
    Versions(versions::Args),
    /// Show the releases and orders of a Package or a Seed, or what ran at some time
    History(history::Args),
    /// Serve a dashboard on loopback
    Ui(ui::Args),
    /// Show the live actors of all replicas
    Tree(tree::Args),
    /// Have seeds probed, read and planned now
    Requeue(requeue::Args),
    /// Show what applying files to the hub would change on which seeds
    Plan(plan::Args),
    /// Print sower's objects for those of Gardener, Kubermatic, Kyma, identitatem and Open Cluster Management
    Import(import::Args),
    /// Follow or steer the rollout of a Package
    #[command(subcommand)]
    Rollout(rollout::Command),
    /// Hold an add-on at one release on some seeds
    #[command(
        after_help = "Examples:\n  sower pin eu-1 ingress --reason audit\n  sower pin -l region=eu ingress --to 4.11.3 --reason leak"
    )]
    Pin(pin::Pin),
    /// Let it follow the fleet again
    Unpin(pin::Choice),
    /// Release what is held: a Package's removals and moves, or whatever waits on a seed
    Confirm(confirm::Args),
    /// Keep a Package, a Seed or a source that was deleted by mistake, and is not yet gone
    Restore(restore::Args),
    /// Let go of add-ons, and leave releases that `helm upgrade` accepts
    Eject(eject::Args),
    /// Run on a seed: dial the hub, and deliver what it orders
    Agent(agent::Args),
    /// Report changes on a seed to the hub's listener
    Watch(watch::Args),
    /// Print the CustomResourceDefinitions
    #[command(after_help = "Example:\n  sower crds | kubectl apply --server-side -f -")]
    Crds(Objects),
    /// Print completions for a shell
    #[command(
        after_help = "Examples:\n  source <(sower completions bash)\n  sower completions fish > ~/.config/fish/completions/sower.fish"
    )]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// A command has done its work, and has found what it was asked to fail on. With the exit code for that.
#[derive(Debug)]
struct Exit(u8, String);

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.1)
    }
}

impl std::error::Error for Exit {}

/// Runs the command that the process's arguments name.
pub(crate) fn main(additions: Additions) -> ExitCode {
    sower_deliver::launch_if_asked();
    // This fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    complete::answer_if_asked();
    match run(Cli::parse(), additions) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // Such a command has said all there is to say.
            if !error.to_string().is_empty() {
                output::note(&format!("error: {error:#}"));
            }
            error.downcast_ref().map_or(ExitCode::FAILURE, |Exit(code, _)| ExitCode::from(*code))
        }
    }
}

fn run(Cli { command, mut hub }: Cli, additions: Additions) -> anyhow::Result<()> {
    additions.check()?;
    hub.sources = additions.sources().to_vec();
    match command {
        Command::Run(args) => run::run(*args, &hub, additions),
        #[cfg(feature = "sandbox")]
        Command::Sandbox(args) => sandbox::run(&args, &hub),
        #[cfg(feature = "sandbox")]
        Command::ServeGit(args) => block_on(sandbox::serve_git(&args)),
        #[cfg(feature = "sandbox")]
        Command::Install(args) => block_on(install::run(*args, &hub)),
        #[cfg(feature = "sandbox")]
        Command::Image(args) => block_on(image::run(&args)),
        Command::Seed(command) => block_on(seed::run(command, &hub)),
        Command::Package(args) => package::run(args, &hub),
        Command::Status(args) => block_on(status::run(&args, &hub)),
        Command::Why(args) => block_on(why::run(&args, &hub)),
        Command::Versions(args) => block_on(versions::run(&args, &hub)),
        Command::History(args) => block_on(history::run(&args, &hub)),
        Command::Pin(args) => block_on(pin::pin(&args, &hub)),
        Command::Unpin(args) => block_on(pin::unpin(&args, &hub)),
        Command::Ui(args) => block_on(ui::run(args, &hub)),
        Command::Tree(args) => block_on(tree::run(&args, &hub)),
        Command::Requeue(args) => block_on(requeue::run(&args, &hub)),
        Command::Plan(args) => block_on(plan::run(&args, &hub)),
        Command::Import(args) => import::run(&args, &hub),
        Command::Rollout(command) => block_on(rollout::run(&command, &hub)),
        Command::Confirm(args) => block_on(confirm::run(&args, &hub)),
        Command::Restore(args) => block_on(restore::run(&args, &hub)),
        Command::Eject(args) => block_on(eject::run(&args, &hub)),
        Command::Agent(args) => agent::run(&args, &hub),
        Command::Watch(args) => watch::run(&args, &hub),
        Command::Crds(format) => format.print(&[&sower_proto::crds(), additions.crds()].concat()),
        Command::Completions { shell } => complete::print_script(shell),
    }
}

fn block_on(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(work);
    // A blocked name lookup must not hold up the exit.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    result
}

/// Has `start` start actors on a seed, and runs them until one fails for good or a signal comes.
fn run_on_seed(start: impl AsyncFnOnce(&Runtime) -> anyhow::Result<()>) -> anyhow::Result<()> {
    block_on(async {
        let (stop, runtime) = (stop_signal()?, Runtime::start().await?);
        let work = async {
            start(&runtime).await?;
            Err(runtime.failed().await)
        };
        tokio::select! {
            failure = Box::pin(work) => return failure,
            () = stop => {}
        }
        runtime.drain(std::time::Duration::from_secs(2)).await;
        Ok(())
    })
}

/// Resolves on SIGTERM or Ctrl-C. They are caught from this call on.
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    let valid = names::is_name(text).then(|| text.to_owned());
    valid.ok_or("use at most 63 lower-case letters, digits, '-' and '.', with a letter or digit at each end")
}

fn parse_namespace(text: &str) -> Result<String, &'static str> {
    let valid = names::is_dns_label(text).then(|| text.to_owned());
    valid.ok_or("use at most 63 lower-case letters, digits and '-', with a letter or digit at each end")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(command: &clap::Command) {
        if command.has_subcommands() {
            return command.get_subcommands().filter(|it| !it.is_hide_set()).for_each(check);
        }
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples: Vec<_> = help
            .split(['\n', '|', '(', ')', '>'])
            .filter(|example| example.trim_start().starts_with("sower "))
            .collect();
        assert!(!examples.is_empty(), "{} has no example", command.get_name());
        for example in examples {
            assert_eq!(
                Cli::try_parse_from(example.split_whitespace()).err().map(|it| it.to_string()),
                None,
                "{example}"
            );
        }
    }

    #[test]
    fn every_command_has_an_example_that_parses() {
        check(&<Cli as clap::CommandFactory>::command());
    }
}
