//! `sower watch`.

use super::{HubArgs, run::Logs};
use crate::reporter;

#[derive(clap::Args)]
#[command(
    after_help = "Here --kubeconfig, --context and --namespace name the seed and sower's namespace on it.\n\
    What to watch, where to report and with which certificate is read from there.\n\n\
    Example:\n  sower watch --context eu-1"
)]
pub(super) struct Args {
    #[command(flatten)]
    logs: Logs,
}

pub(super) fn run(args: &Args, seed: &HubArgs) -> anyhow::Result<()> {
    let _telemetry = args.logs.install(None, &[])?;
    super::run_on_seed(async |runtime| {
        reporter::start(runtime, seed.connect_to("seed").await?, seed.namespace()).await
    })
}
