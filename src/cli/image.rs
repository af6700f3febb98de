//! `sower image`.

use std::{
    io::BufWriter,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, ensure};
use oci_client::Reference;

use super::output;
use crate::{
    image::{Image, Packed},
    install::ImageName,
    sandbox::{self, pinned},
};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sower image registry.example/sower --push\n  sower image --archive sower.tar",
    group = clap::ArgGroup::new("to").required(true).multiple(true).args(["push", "archive"])
)]
pub(super) struct Args {
    /// The image's name. Without a tag, that is sower's version
    #[arg(default_value = "sower", value_parser = parse_name)]
    name: ImageName,
    /// Push it, with the login that `docker login` has stored
    #[arg(long, requires = "name")]
    push: bool,
    /// Save it as a tar, which docker, podman, containerd, kind and crane load
    #[arg(long, value_name = "FILE")]
    archive: Option<PathBuf>,
    /// Speak to the registry without TLS
    #[arg(long, requires = "push")]
    plain_http: bool,
    /// One more program to put on its PATH, such as a credential plugin; may be repeated
    #[arg(long, value_name = "PROGRAM")]
    add: Vec<PathBuf>,
    /// One more label; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,
    /// The sower to pack [default: this one]
    #[arg(long, value_name = "PROGRAM")]
    sower: Option<PathBuf>,
    /// The Helm 4 to pack [default: the pinned one]
    #[arg(long, value_name = "PROGRAM")]
    helm: Option<PathBuf>,
    /// The kustomize to pack [default: the pinned one]
    #[arg(long, value_name = "PROGRAM")]
    kustomize: Option<PathBuf>,
    /// The cosign 3 to pack [default: the pinned one]
    #[arg(long, value_name = "PROGRAM")]
    cosign: Option<PathBuf>,
}

/// The user's `own` program, or else the pinned one.
fn program(name: &str, own: Option<&PathBuf>) -> anyhow::Result<PathBuf> {
    match own {
        Some(own) => Ok(std::path::absolute(own)?),
        None => pinned::cached(name)
            .with_context(|| format!("cannot fetch {name} (to pack your own, name it with --{name})")),
    }
}

pub(super) async fn run(args: &Args) -> anyhow::Result<()> {
    ensure!(cfg!(target_os = "linux"), "an image packs this machine's programs, so make it on Linux");
    let sower = std::path::absolute(args.sower.clone().map_or_else(std::env::current_exe, Ok)?)?;
    let said = sandbox::run(Command::new(&sower).arg("--version")).await?;
    let version =
        said.trim().strip_prefix("sower ").with_context(|| format!("{} is not sower", sower.display()))?;
    let helm = program("helm", args.helm.as_ref())?;
    ensure!(crate::install::is_helm_4(&helm).await, "{} is not Helm 4", helm.display());

    let mut image = Image::sower(&sower, version, &helm)?;
    for program in &args.add {
        image.add_program(&program.file_name().unwrap_or_default().to_string_lossy(), program)?;
    }
    image.add_git()?;
    image.add_ssh_and_gpg()?;
    for (name, own) in [("kustomize", &args.kustomize), ("cosign", &args.cosign)] {
        image.add_program(name, &program(name, own.as_ref())?)?;
    }
    args.label.iter().for_each(|(key, value)| image.label(key, value));
    let image = image.pack()?;

    let name = format!("{}:{}", args.name.repository, args.name.tag.as_deref().unwrap_or(version));
    let (reference, digest) = (name.parse()?, image.digest().to_owned());
    if let Some(file) = &args.archive {
        save(&image, &reference, file).with_context(|| format!("cannot write {}", file.display()))?;
    }
    if args.push {
        image.push(&reference, args.plain_http).await?;
    }
    output::print(&format!("{name}@{digest}\n"))
}

/// An earlier `file` stays until the new one is whole.
fn save(image: &Packed, name: &Reference, file: &Path) -> anyhow::Result<()> {
    let file = std::path::absolute(file)?;
    ensure!(file.is_file() || !file.exists(), "it is not a file");
    let mut partial = tempfile::Builder::new();
    let partial =
        partial.permissions(PermissionsExt::from_mode(0o666)).tempfile_in(file.parent().unwrap_or(&file))?;
    image.write_archive(name, BufWriter::new(&partial))?;
    Ok(partial.persist(file).map(drop)?)
}

fn parse_name(text: &str) -> Result<ImageName, &'static str> {
    let name: ImageName = text.parse()?;
    name.digest.is_none().then_some(name).ok_or("leave out the digest, which is worked out from the image")
}

fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}
