//! `sower package --update`: another source in a Package's file.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::{Value, json};
use sower_deliver::{fetch::has_version, yaml};
use sower_proto::Package;

use super::Remote;
use crate::{
    cli::output::{self, Format, Objects, plain},
    input::edit,
};

/// They say how a source is fetched, and stay unless a flag gives another.
const TERMS: [&str; 3] = ["verify", "interval", "layer"];
/// They stay only while the host does, as a login must not be sent to another.
const OF_THE_HOST: [&str; 3] = ["pullSecret", "caSecret", "plainHttp"];

pub(super) fn run(
    file: &Path,
    name: Option<&str>,
    source: Option<PathBuf>,
    repository: Option<String>,
    mut remote: Remote,
    sower_ns: &str,
) -> anyhow::Result<()> {
    let (label, bytes) =
        (file.display(), fs::read(file).with_context(|| format!("cannot read {}", file.display()))?);
    let text = yaml::text(&bytes).map_err(|why| anyhow!("{label}: {why}"))?;
    let found = choose(&text, name).with_context(|| label.to_string())?;
    let (name, old) = (found["metadata"]["name"].as_str().unwrap_or_default(), &found["spec"]["source"]);
    let source = source
        .or_else(|| same_address(old, &remote))
        .context("give the new SOURCE, or for a chart that is fetched its --version")?;
    let is_repository =
        source.to_str().is_some_and(|it| it.starts_with("http://") || it.starts_with("https://"));
    if is_repository && remote.chart.is_none() {
        remote.chart = old["helm"]["chart"].as_str().map(str::to_owned);
    }
    remote.manifests |= old["oci"].is_object() && source.starts_with("oci://") && remote.version.is_none();
    let mut object = found.clone();
    object["spec"]["source"] =
        keep_terms(old, json!(super::read_source(name, &source, repository, remote)?))?;
    let mut package: Package =
        serde_json::from_value(object.clone()).with_context(|| format!("{label}: Package {name}"))?;
    let chunks = super::check(&mut package, &source, sower_ns)?;
    let new = if chunks.is_empty() { object["spec"]["source"].take() } else { json!(package.spec.source) };
    let said = if new == *old {
        format!("Package {name} in {label} has that source already")
    } else {
        let edited = edit::set(&text, &found, &["spec", "source"], &new)
            .with_context(|| format!("{label} is as it was"))?;
        save(file, &edited, bytes.starts_with("\u{feff}".as_bytes()))
            .with_context(|| format!("cannot write {label}"))?;
        format!(
            "Package {name} in {label} has the new source; `sower plan -f {label}` shows what that changes"
        )
    };
    if chunks.is_empty() {
        return output::print(&(plain(&said) + "\n"));
    }
    Objects { output: Format::Yaml }.print(&chunks)?;
    output::note(&plain(&format!(
        "{said}. It needs the Secrets that were printed; the same command prints them again"
    )));
    Ok(())
}

fn choose(text: &str, name: Option<&str>) -> anyhow::Result<Value> {
    let all = yaml::objects(text).map_err(anyhow::Error::msg)?.into_iter().map(Value::Object);
    let mut all: Vec<_> =
        all.filter(|it| it["kind"] == "Package" && it["apiVersion"] == crate::offline::API_VERSION).collect();
    let names = all.iter().filter_map(|it| it["metadata"]["name"].as_str()).collect::<Vec<_>>().join(", ");
    all.retain(|it| name.is_none_or(|name| it["metadata"]["name"] == name));
    match (all.len(), name) {
        (1, _) if all[0]["spec"].is_object() => Ok(all.remove(0)),
        (1, _) => bail!("its Package has no spec"),
        (0, Some(name)) if !names.is_empty() => {
            bail!("it has no Package {}, only {}", plain(name), plain(&names))
        }
        (0, _) => bail!("it has no Package"),
        (_, Some(name)) => bail!("it has Package {} more than once", plain(name)),
        (_, None) => {
            bail!("it has several Packages; give the name of one before the source: {}", plain(&names))
        }
    }
}

/// Where `old` is fetched from, if the flags are to change only the rest.
fn same_address(old: &Value, remote: &Remote) -> Option<PathBuf> {
    remote.version.as_ref()?;
    let Some(reference) = old["helm"]["oci"].as_str() else {
        return old["helm"]["repository"].as_str().map(PathBuf::from);
    };
    let (folder, last) = reference
        .rsplit_once('/')
        .filter(|_| has_version(reference.trim_start_matches("oci://")))
        .unwrap_or(("", reference));
    Some(if folder.is_empty() {
        reference.into()
    } else {
        format!("{folder}/{}", last.split([':', '@']).next()?).into()
    })
}

/// `new`, with what `old` says of signatures, logins and polls.
fn keep_terms(old: &Value, mut new: Value) -> anyhow::Result<Value> {
    let inner = |source: &Value| ["helm", "oci", "git"].into_iter().find(|kind| source[kind].is_object());
    let host = |it: &Value| {
        let address = ["oci", "repository", "reference"].iter().find_map(|key| it[key].as_str())?;
        address.rsplit("://").next()?.split('/').next().map(str::to_owned)
    };
    let Some(had) = inner(old).map(|kind| &old[kind]) else { return Ok(new) };
    let is_alike = |kind: &&str| host(&new[*kind]).is_some() && (*kind == "git") == old["git"].is_object();
    let kind = inner(&new).filter(is_alike);
    let in_a_registry = kind.is_some_and(|kind| kind == "oci" || new[kind]["oci"].is_string());
    ensure!(
        had["verify"].is_null() || in_a_registry,
        "its source has `verify`, which the new one cannot have; take that out first, if that is meant"
    );
    let Some(kind) = kind else { return Ok(new) };
    let is_same_host = host(had) == host(&new[kind]);
    for (key, value) in
        had.as_object().into_iter().flatten().filter(|(key, _)| new[kind][key].is_null()).collect::<Vec<_>>()
    {
        match (TERMS.contains(&&**key) && (key != "layer" || kind == "oci"), OF_THE_HOST.contains(&&**key)) {
            (false, true) if !is_same_host => {
                output::note(&format!("note: {key} was for another host, and is left out"));
            }
            (false, false) => {}
            _ => new[kind][key] = value.clone(),
        }
    }
    Ok(new)
}

/// All of it or none, under the permissions that the file has, and through a link.
fn save(file: &Path, text: &str, has_mark: bool) -> anyhow::Result<()> {
    let file = file.canonicalize()?;
    let permissions = file.metadata()?.permissions();
    ensure!(!permissions.readonly(), "it is read-only");
    let mut new = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
    write!(new, "{}{text}", if has_mark { "\u{feff}" } else { "" })?;
    new.as_file().set_permissions(permissions)?;
    Ok(new.persist(file).map(drop)?)
}
