//! `sower completions`. The script that it prints asks this program at each Tab, so it can offer the hub's names.

use std::{fmt::Debug, time::Duration};

use anyhow::Context;
use clap::{Args, CommandFactory, FromArgMatches};
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, Shell, env::Shells};
use kube::{Api, Resource, ResourceExt, api::ListParams};
use serde::de::DeserializeOwned;
use sower_proto::{Package, Seed, names};

use super::{Cli, HubArgs, output};

const VARIABLE: &str = "SOWER_COMPLETE";
/// A hub that is away must not hang the shell.
const PATIENCE: Duration = Duration::from_secs(2);

/// Answers and exits, if a shell has started this process for that.
pub(super) fn answer_if_asked() {
    CompleteEnv::with_factory(Cli::command).var(VARIABLE).complete();
}

pub(super) fn print_script(shell: Shell) -> anyhow::Result<()> {
    let (shells, mut script) = (Shells::builtins(), Vec::new());
    let completer = shells.completer(&shell.to_string()).context("there is no completion for this shell")?;
    completer.write_registration(VARIABLE, "sower", "sower", "sower", &mut script)?;
    output::print(&String::from_utf8_lossy(&script))
}

pub(super) fn seeds() -> ArgValueCandidates {
    ArgValueCandidates::new(list::<Seed>)
}

pub(super) fn packages() -> ArgValueCandidates {
    ArgValueCandidates::new(list::<Package>)
}

/// Nothing, if the hub cannot be asked.
fn list<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned>() -> Vec<CompletionCandidate> {
    let mut all = Vec::new();
    let _ = super::block_on(async {
        let ask = async {
            let api = Api::<K>::all(typed_hub()?.connect().await?);
            anyhow::Ok(
                api.list_metadata(&ListParams::default().labels(&format!("!{}", names::COPY_LABEL))).await?,
            )
        };
        all.extend(
            tokio::time::timeout(PATIENCE, ask)
                .await??
                .iter()
                .map(|it| CompletionCandidate::new(it.name_any())),
        );
        Ok(())
    });
    all
}

/// The hub that the line so far names. The rest of it is not whole yet, and cannot be parsed.
fn typed_hub() -> anyhow::Result<HubArgs> {
    // bash makes a word of each `=`.
    let words: Vec<_> =
        std::env::args_os().filter_map(|it| it.into_string().ok()).filter(|it| it != "=").collect();
    let mut own = vec!["sower".to_owned()];
    for (place, word) in words.iter().enumerate() {
        match word.split_once('=').map_or(&**word, |it| it.0) {
            "--kubeconfig" | "--context" if word.contains('=') => own.push(word.clone()),
            "--kubeconfig" | "--context" => {
                own.extend(words.get(place..=place + 1).into_iter().flatten().cloned());
            }
            _ => {}
        }
    }
    Ok(HubArgs::from_arg_matches(
        &HubArgs::augment_args(clap::Command::new("sower")).try_get_matches_from(own)?,
    )?)
}
