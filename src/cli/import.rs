//! `sower import`.

use std::{collections::HashMap, path::PathBuf};

use anyhow::bail;

use super::{
    HubArgs,
    output::{self, Objects, plain},
};
use crate::{import, input};

#[derive(clap::Args)]
#[command(after_help = "What is not carried over is listed on standard error.\n\n\
    Example:\n  sower import gardener/ | kubectl apply --server-side -f -")]
pub(super) struct Args {
    /// Files or folders, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    format: Objects,
}

pub(super) fn run(args: &Args, hub: &HubArgs) -> anyhow::Result<()> {
    let (mut objects, mut faults) = (Vec::new(), 0);
    let (all, mut seen) = (input::objects::read(&args.files)?, HashMap::new());
    for found in &all {
        // Kinds that had namespaces may have none here, and one must not replace another when applied.
        let converted = import::convert(found, &all, hub.namespace()).and_then(|(made, notes)| {
            for object in &made {
                let key = ["/kind", "/metadata/namespace", "/metadata/name"]
                    .map(|pointer| object.pointer(pointer).cloned());
                if let Some((first, _)) =
                    seen.insert(key, (found, object.clone())).filter(|(_, other)| other != object)
                {
                    return Err(format!(
                        "it would have the same name as what comes of {first}; rename one of the two"
                    ));
                }
            }
            Ok((made, notes))
        });
        match converted {
            Ok((made, notes)) => {
                objects.extend(made);
                for note in notes {
                    output::note(&plain(&found.says(&note)));
                }
            }
            Err(why) => {
                faults += 1;
                output::note(&plain(&format!("error: {}", found.says(&why))));
            }
        }
    }
    // Applied, a part of a fleet's objects could remove what the rest needs.
    if faults > 0 {
        bail!("nothing was printed, because of the errors above");
    }
    if objects.is_empty() {
        bail!("there is nothing to import; sower reads {}", import::KINDS);
    }
    args.format.print(&objects)
}
