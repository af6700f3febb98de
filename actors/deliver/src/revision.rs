//! Checks what a Package's sources have given, and makes a revision of it. No I/O.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use sower_proto::{
    Blob, Fetched, PackageRevisionSpec, PackageSource, PackageSpec, StoredFile, StoredSource, Values, digest,
    placeholder, short_commit,
};

use crate::{
    Failure, chunks, gzip, health, limits,
    render::{
        chart,
        content::{Content, decode},
        invalid, output, patch, values,
    },
    yaml,
};

/// A revision that has one source keeps it in `fetched.content` up to this size, in base64. That is 1 MiB.
const WHOLE_UP_TO: usize = (1_usize << 20).div_ceil(3) * 4;
/// Of one that lists its sources, a larger part goes into chunks, which the revisions that follow can share.
const INLINE_UP_TO: usize = 64 << 10;
/// So do the largest of the rest, until the revision is no larger than this.
const COMFORTABLE: usize = 1 << 20;

/// A revision, and a few words on it, such as "chart grafana 10.5.15".
pub struct Inspected {
    /// The revision.
    pub spec: PackageRevisionSpec,
    /// The words.
    pub summary: String,
}

/// What a source is without its bytes, and the words for it.
fn describe(content: &Content) -> Result<(StoredSource, String), Failure> {
    let mut source = StoredSource::default();
    let summary = match content {
        Content::Chart(archive) => {
            let chart = chart::describe(archive)?;
            (source.chart, source.reads_capabilities) = (Some(chart.name), chart.reads_capabilities);
            words(&source)
        }
        Content::Manifests(text) => {
            let objects = output::objects(text).map_err(|failure| failure.about("manifests"))?;
            source.blob.placeholders = placeholder::find(&objects).map_err(invalid)?;
            match objects.len() {
                // More likely a failed pipeline than a wish to delete everything that the package had.
                0 => return Err(invalid("manifests: there is no object in them")),
                1 => "1 manifest".to_owned(),
                count => format!("{count} manifests"),
            }
        }
    };
    Ok((source, summary))
}

fn words(source: &StoredSource) -> String {
    source
        .chart
        .as_ref()
        .map_or("manifests".to_owned(), |chart| format!("chart {} {}", chart.name, chart.version))
}

/// Checks a chart's archive, or gzipped manifests, and gives the form in which a revision keeps them.
pub fn source(packed: Vec<u8>, is_chart: bool) -> Result<StoredSource, Failure> {
    limits::ARCHIVE.check(packed.len())?;
    let data = BASE64_STANDARD.encode(&packed);
    let content = Content::packed(packed, is_chart)?;
    let (mut source, _) = describe(&content)?;
    // Of the plain bytes, since another version of sower may compress them differently.
    source.blob.digest = match content {
        Content::Chart(archive) => chunks::digest(&gzip::unpack(&archive, limits::UNPACKED_CHART)?),
        Content::Manifests(text) => chunks::digest(text.as_bytes()),
    };
    source.blob.data = data;
    Ok(source)
}

/// The chart's archive or the gzipped manifests that `source` itself holds, and whether that is a chart.
pub fn packed(source: &PackageSource) -> Result<(Vec<u8>, bool), Failure> {
    let (bytes, is_chart) = match Content::inline(source)? {
        Content::Chart(archive) => (archive, true),
        Content::Manifests(text) => (gzip::pack(text.as_bytes()), false),
    };
    limits::ARCHIVE.check(bytes.len()).map(|()| (bytes, is_chart))
}

/// What `revision` has of its sources, in whichever form it keeps them.
pub fn sources_of(revision: &PackageRevisionSpec) -> Result<Vec<StoredSource>, Failure> {
    let (Some(fetched), own) = (&revision.fetched, &revision.content.source) else { return Ok(Vec::new()) };
    if !fetched.sources.is_empty() {
        return Ok(fetched.sources.clone());
    }
    let (at, from, resolved) = (own.variable().to_owned(), fetched.digest.clone(), fetched.version.clone());
    Ok(vec![StoredSource { at, from, resolved, ..source(decode(&fetched.content)?, own.helm.is_some())? }])
}

/// Checks a file of Helm values. Its comments and the order of its keys do not count.
pub fn values_file(bytes: &[u8]) -> Result<Blob, Failure> {
    limits::VALUES_FILE.check(bytes.len())?;
    let mut merged = Values::default();
    for document in yaml::documents(&yaml::text(bytes).map_err(invalid)?).map_err(invalid)? {
        let Value::Object(values) = document else { return Err(invalid("values must be a map")) };
        merged.merge(&Values(values));
    }
    let (placeholders, mut values) =
        (placeholder::find([&merged.0]).map_err(invalid)?, Value::Object(merged.0));
    values.sort_all_objects();
    let json = values.to_string().into_bytes();
    let data = BASE64_STANDARD.encode(gzip::pack(&json));
    Ok(Blob { digest: chunks::digest(&json), data, placeholders, ..Blob::default() })
}

/// Checks all of `package` but its sources, and gives the placeholders that it needs on every seed.
pub fn placeholders(package: &PackageSpec) -> Result<Vec<String>, Failure> {
    package.health.iter().try_for_each(health::rule::check).map_err(invalid)?;
    patch::check(&package.patches).map_err(invalid)?;
    for (place, overlay) in package.overlays.iter().enumerate() {
        let checked =
            overlay.seed_selector.check().and(patch::check(&overlay.patches)).and(overlay.placeholders());
        checked.map_err(|why| invalid(format!("overlays[{place}]: {why}")))?;
    }
    package.sources().map_err(invalid)?;
    let is_in_a_registry = package.source.helm.as_ref().is_none_or(|helm| helm.oci.is_some());
    if package.source.helm.as_ref().is_some_and(|helm| helm.access.verify.is_some()) && !is_in_a_registry {
        return Err(invalid("`verify` checks cosign's signatures, which only a registry has; use helm.oci"));
    }
    let extra = package.extra_manifests.as_deref().map(output::objects).transpose();
    let mut objects = extra.map_err(|failure| failure.about("extraManifests"))?.unwrap_or_default();
    objects.push(package.values.0.clone());
    objects.extend(package.patches.iter().map(sower_proto::Patch::fields).chain(values::copy_names(package)));
    placeholder::find(&objects).map_err(invalid)
}

/// Refuses what only a chart can take, unless some source `is_chart`.
fn check_chart_fields(package: &PackageSpec, is_chart: bool) -> Result<(), Failure> {
    let has_values = !package.values.is_empty()
        || !package.values_from.is_empty()
        || package.overlays.iter().any(|overlay| !overlay.values.is_empty());
    match (is_chart, package.test, has_values) {
        (false, true, _) => {
            Err(invalid("`test` runs a chart's test hooks, and plain manifests have none; remove it"))
        }
        (false, _, true) => Err(invalid("plain manifests take no values; remove them")),
        _ => Ok(()),
    }
}

/// The revision of a Package with one source, which is not listed.
fn of_one(name: &str, content: PackageSpec, source: StoredSource) -> Result<PackageRevisionSpec, Failure> {
    check_chart_fields(&content, source.chart.is_some())?;
    let mut placeholders = [placeholders(&content)?, source.blob.placeholders].concat();
    placeholders.sort();
    placeholders.dedup();
    let StoredSource { chart, reads_capabilities, .. } = source;
    Ok(PackageRevisionSpec {
        package: name.to_owned(),
        content,
        placeholders,
        fetched: None,
        reads_capabilities,
        chart,
    })
}

/// Checks all that can be checked, without a seed and without helm, of a Package that holds its own source.
pub fn inspect(name: &str, content: PackageSpec) -> Result<Inspected, Failure> {
    let (source, summary) = describe(&Content::inline(&content.source)?)?;
    Ok(Inspected { spec: of_one(name, content, source)?, summary })
}

/// Likewise with what its sources have given. Its parts are all inline, until [`move_to_chunks`].
pub fn assemble(
    name: &str,
    content: PackageSpec,
    mut sources: Vec<StoredSource>,
    values_files: Vec<StoredFile>,
    commits: std::collections::BTreeMap<String, String>,
) -> Result<Inspected, Failure> {
    let is_small = |only: &StoredSource| only.blob.chunks.is_none() && only.blob.data.len() <= WHOLE_UP_TO;
    if let Some(mut only) = sources.pop_if(|only| !content.is_composed() && is_small(only)) {
        let (summary, data) =
            (format!("{} at {}", words(&only), only.from), std::mem::take(&mut only.blob.data));
        let (digest, version) = (only.from.clone(), only.resolved.clone());
        let fetched = Some(Fetched { digest, content: data, version, ..Fetched::default() });
        return Ok(Inspected {
            spec: PackageRevisionSpec { fetched, ..of_one(name, content, only)? },
            summary,
        });
    }
    let mut sound = sources.iter().filter(|source| source.blob.fault.is_none()).peekable();
    if sound.peek().is_some() {
        check_chart_fields(&content, sound.any(|source| source.chart.is_some()))?;
    }
    // A revision without any would be taken for one that does not list its sources.
    if sources.is_empty() {
        sources.push(StoredSource {
            blob: fault("no Seed asks for a version".to_owned()),
            ..StoredSource::default()
        });
    }
    let reads_capabilities = sources.iter().any(|source| source.reads_capabilities);
    let mut fetched = Fetched { sources, values_files, commits, ..Fetched::default() };
    // The commits are left out, so that one which changes none of this makes no revision.
    let places = fetched.sources.iter().map(|it| (it.overlay, &it.at));
    let places = places.chain(fetched.values_files.iter().map(|it| (Some(it.entry), &it.path)));
    fetched.digest =
        digest(&places.zip(fetched.blobs().map(|blob| (&blob.digest, &blob.fault))).collect::<Vec<_>>());
    let (summary, placeholders) = (summarize(&fetched), placeholders(&content)?);
    let (package, fetched) = (name.to_owned(), Some(fetched));
    Ok(Inspected {
        spec: PackageRevisionSpec {
            package,
            content,
            placeholders,
            fetched,
            reads_capabilities,
            chart: None,
        },
        summary,
    })
}

/// In place of a source or a file that only some seeds ask for.
pub fn fault(why: String) -> Blob {
    Blob { fault: Some(why), ..Blob::default() }
}

fn summarize(fetched: &Fetched) -> String {
    let sound: Vec<_> = fetched.sources.iter().filter(|source| source.blob.fault.is_none()).collect();
    let what = if let [only] = *sound { words(only) } else { format!("{} sources", sound.len()) };
    let commits: Vec<_> = fetched.commits.values().map(|commit| short_commit(commit)).collect();
    let at = (!commits.is_empty()).then(|| format!(" at commit {}", commits.join(" and ")));
    let mut faults = fetched.blobs().filter_map(|blob| blob.fault.as_ref());
    let first = faults.next().map(|first| match faults.count() {
        0 => format!("; but {first}"),
        more => format!("; but {first} (and {more} more)"),
    });
    what + &at.unwrap_or_default() + &first.unwrap_or_default()
}

/// Takes the large parts out of `revision`, and gives their bytes. They must be written before it is.
pub fn move_to_chunks(revision: &mut PackageRevisionSpec) -> Result<Vec<Vec<u8>>, Failure> {
    if revision.composed().is_none() {
        return Ok(Vec::new());
    }
    let size = |revision: &PackageRevisionSpec| serde_json::to_vec(revision).map_or(0, |json| json.len());
    let (mut left, mut moved) = (size(revision), HashMap::new());
    let mut blobs: Vec<_> = revision.fetched.iter_mut().flat_map(Fetched::blobs_mut).collect();
    blobs.sort_by_key(|blob| std::cmp::Reverse(blob.data.len()));
    for blob in blobs {
        if blob.data.len() > INLINE_UP_TO || (left > COMFORTABLE && blob.data.len() > 256) {
            left -= blob.data.len();
            let bytes = decode(&std::mem::take(&mut blob.data))?;
            let chunks = blob.chunks.insert(chunks::of(&bytes));
            moved.insert(chunks.digest.clone(), bytes);
        }
    }
    limits::REVISION.check(size(revision))?;
    Ok(moved.into_values().collect())
}
