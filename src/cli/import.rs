//! `sower import`.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use serde_json::Value;

use super::{
    Exit, HubArgs,
    output::{self, Objects, plain},
};
use crate::{
    document::document,
    import::{self, peers},
    input::{self, checkout::Checkout, objects::Found},
};

#[derive(clap::Args)]
#[command(
    after_help = "What is not carried over is listed on standard error. If an add-on of Argo CD, Flux or Sveltos \
    is left out, the others are still written, and it exits with 3.\n\n\
    Examples:\n  sower import . --out fleet\n  sower import gardener/ | kubectl apply --server-side -f -"
)]
pub(super) struct Args {
    /// Files, folders or a checkout, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    files: Vec<PathBuf>,
    /// Write a folder for Git, with one file for each add-on, and print nothing
    #[arg(long, value_name = "DIR", conflicts_with = "output")]
    out: Option<PathBuf>,
    /// The file for Secrets [default with --out: DIR-credentials.yaml, beside the checkout that DIR is in]
    #[arg(long, value_name = "FILE")]
    credentials: Option<PathBuf>,
    /// Replace files that are there and differ
    #[arg(long)]
    force: bool,
    /// Where the checkout is served [default: the URL in the files, else its remote]
    #[arg(long, value_name = "URL")]
    repository: Option<String>,
    /// The Seed for objects of Flux that are in no cluster's folder
    #[arg(long, value_name = "NAME", default_value = "cluster", value_parser = super::parse_name)]
    seed: String,
    #[command(flatten)]
    format: Objects,
}

pub(super) fn run(args: &Args, hub: &HubArgs) -> anyhow::Result<()> {
    let files = input::objects::files(&args.files)?;
    let options = peers::Options {
        paths: &args.files,
        served_at: args.repository.as_deref(),
        seed: &args.seed,
        sower_ns: hub.namespace(),
    };
    let (all, imported) = peers::import(&files, &options)?;
    let converted = ancestors(&all, hub.namespace(), imported.is_some())?;
    if converted.is_empty() && imported.is_none() {
        bail!("there is nothing to import; sower reads {}", import::KINDS);
    }
    let peers::Imported { mut files, mut credentials, report } = imported.unwrap_or_default();
    let credentials_file =
        args.credentials.clone().map(Ok).or(args.out.as_deref().map(beside)).transpose()?;
    for object in converted {
        match object["kind"] == "Secret" && credentials_file.is_some() {
            true => credentials.push(object),
            false => files.entry("imported.yaml".to_owned()).or_default().push(object),
        }
    }
    let secrets =
        credentials_file.as_deref().filter(|_| !credentials.is_empty()).map(|file| (file, &*credentials));
    write(args, &files, secrets)?;
    report.lines().iter().for_each(|line| output::note(&plain(line)));
    match secrets {
        Some((file, _)) => output::note(&plain(&format!(
            "The Secrets are in {}. Apply that to the hub, and keep it out of Git.",
            file.display()
        ))),
        None if credentials.is_empty() => {}
        None => {
            output::note("The output names Secrets that are not printed; --credentials FILE writes them.");
        }
    }
    report.count().iter().for_each(|line| output::note(line));
    if report.is_complete() { Ok(()) } else { Err(Exit(3, String::new()).into()) }
}

/// What the objects of Gardener, Kubermatic, Kyma and identitatem become. A checkout of a peer has many other kinds.
fn ancestors(all: &[Found], sower_ns: &str, has_peers: bool) -> anyhow::Result<Vec<Value>> {
    let (mut objects, mut faults, mut seen) = (Vec::new(), 0, HashMap::new());
    for found in all {
        // Kinds that had namespaces may have none here, and one must not replace another when applied.
        let converted = import::convert(found, all, sower_ns).and_then(|(made, notes)| {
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
                for note in notes.iter().filter(|note| !(has_peers && note.starts_with(import::UNKNOWN))) {
                    output::note(&plain(&found.says(note)));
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
    Ok(objects)
}

/// `path` from the root, without links, whether or not it exists.
fn real(path: &Path) -> anyhow::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let there = path.ancestors().find(|it| it.exists()).unwrap_or(&path);
    Ok(there.canonicalize()?.join(path.strip_prefix(there)?).components().collect())
}

/// The file for the credentials of the folder `out`. No `git add` reaches it.
fn beside(out: &Path) -> anyhow::Result<PathBuf> {
    let out = real(out)?;
    let mut above = out.parent().context("--out needs a folder of its own")?.to_owned();
    while let Some(checkout) = above.ancestors().find(|it| it.exists()).and_then(Checkout::around) {
        above = checkout.top.parent().context("name a file outside the checkout with --credentials")?.into();
    }
    Ok(above.join(format!("{}-credentials.yaml", out.file_name().unwrap_or_default().display())))
}

/// Writes all or, if a file is in the way, nothing.
fn write(
    args: &Args,
    files: &BTreeMap<String, Vec<Value>>,
    secrets: Option<(&Path, &[Value])>,
) -> anyhow::Result<()> {
    let text = |objects: &[Value]| objects.iter().map(document).collect::<anyhow::Result<String>>();
    let mut all = Vec::new();
    if let Some((file, objects)) = secrets {
        if args
            .out
            .as_deref()
            .map(real)
            .transpose()?
            .is_some_and(|out| real(file).is_ok_and(|it| it.starts_with(out)))
        {
            bail!("--credentials must name a file outside the folder for Git");
        }
        all.push((file.to_owned(), text(objects)?, 0o600));
    }
    for (out, (name, objects)) in args.out.iter().flat_map(|out| files.iter().map(move |file| (out, file))) {
        all.push((out.join(name), text(objects)?, 0o666));
    }
    all.retain(|(path, text, _)| fs::read(path).ok().is_none_or(|there| there != text.as_bytes()));
    if let Some((path, ..)) = all.iter().find(|it| it.0.exists() && !args.force) {
        bail!("{} is there and differs, so nothing was written; --force replaces it", path.display());
    }
    for (path, text, mode) in all {
        let create = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            // One that is there would keep its mode.
            path.exists().then(|| fs::remove_file(&path)).transpose()?;
            fs::File::options()
                .write(true)
                .create_new(true)
                .mode(mode)
                .open(&path)?
                .write_all(text.as_bytes())
        };
        create().with_context(|| format!("cannot write {}", path.display()))?;
    }
    match args.out {
        Some(_) => Ok(()),
        None => args.format.print(&files.values().flatten().collect::<Vec<_>>()),
    }
}
