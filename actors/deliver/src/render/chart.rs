//! Looks inside a chart archive without unpacking it to disk.

use std::{
    collections::BTreeSet,
    io::{self, Read},
};

use serde::Deserialize;
use serde_json::{Value, json};
use sower_proto::{ChartName, ConditionReason, PackageRevisionSpec, Release, Values};

use super::{Content, invalid, output, values};
use crate::{Failure, gzip, limits, yaml};

pub(crate) struct Chart {
    pub(crate) name: ChartName,
    pub(crate) reads_capabilities: bool,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
    version: String,
}

/// What helm keeps of a chart and its values in a release.
pub struct ChartRelease {
    pub(crate) chart: Value,
    pub(crate) config: Values,
}

impl ChartRelease {
    /// `None` if `revision` is no chart. `snapshots` are what those of `release` hold.
    pub fn new(
        revision: &PackageRevisionSpec,
        release: &Release,
        snapshots: &[Values],
    ) -> Result<Option<Self>, Failure> {
        let Content::Chart(archive) = Content::of(revision, release)? else {
            return Ok(None);
        };
        let (Files { chart, values, .. }, mut config) = (open(&archive)?, Values::default());
        for layer in values::layers(revision, release, snapshots).map_err(invalid)? {
            config.merge(&Values(layer));
        }
        let read = |file: Option<Vec<u8>>| {
            yaml::documents(&yaml::text(&file?).ok()?).ok()?.pop().filter(Value::is_object)
        };
        let mut metadata = read(chart).ok_or_else(|| invalid("its Chart.yaml cannot be read"))?;
        for field in ["version", "appVersion"] {
            // Helm reads `1.0` as text here, and would refuse a number.
            metadata
                .get_mut(field)
                .into_iter()
                .filter(|it| it.is_number())
                .for_each(|value| *value = value.to_string().into());
        }
        let kept = ["name", "version", "appVersion", "apiVersion", "description"];
        metadata
            .as_object_mut()
            .into_iter()
            .for_each(|all| all.retain(|key, value| kept.contains(&&**key) && value.is_string()));
        Ok(Some(Self { chart: json!({"metadata": metadata, "values": read(values)}), config }))
    }
}

#[derive(Default)]
struct Files {
    chart: Option<Vec<u8>>,
    values: Option<Vec<u8>>,
    /// Whether any file may mention the cluster's capabilities.
    reads_capabilities: bool,
}

/// Subcharts are packed no deeper.
const DEEPEST_SUBCHART: usize = 8;

/// Calls `visit` with the path and the content of each file, those of packed subcharts too.
fn each_file(archive: &[u8], mut visit: impl FnMut(&str, &[u8])) -> Result<(), Failure> {
    let (mut open, mut size) = (vec![(archive.to_vec(), 0)], 0);
    while let Some((packed, depth)) = open.pop() {
        // What is damaged is for helm to name.
        let Ok(tar) = gzip::unpack(&packed, limits::UNPACKED_CHART) else { continue };
        size += tar.len();
        limits::UNPACKED_CHART.check(size)?;
        for mut entry in tar::Archive::new(&*tar).entries().into_iter().flatten().map_while(Result::ok) {
            let (path, mut content) = (String::from_utf8_lossy(&entry.path_bytes()).into_owned(), Vec::new());
            match entry.read_to_end(&mut content) {
                Ok(_)
                    if gzip::is_packed(&content) && path.contains("/charts/") && depth < DEEPEST_SUBCHART =>
                {
                    open.push((content, depth + 1));
                }
                _ => visit(&path, &content),
            }
        }
    }
    Ok(())
}

/// The text of each file in `crds/`, of the chart or any subchart.
pub(super) fn crd_files(archive: &[u8]) -> Result<Vec<String>, Failure> {
    let mut files = Vec::new();
    each_file(archive, |path, content| {
        if output::is_in_crds(path) && yaml::is_manifest_file(path.as_ref()) {
            files.extend(yaml::text(content).ok());
        }
    })?;
    Ok(files)
}

/// The `apiVersion` and kind of all that those files define.
pub(super) fn declared_apis(files: &[String]) -> BTreeSet<(String, String)> {
    let objects = files.iter().flat_map(|text| yaml::objects(text).unwrap_or_default());
    objects.flat_map(|object| output::apis_of(&object)).collect()
}

/// Whether a template in `text` may read `.Release.Revision`: by name, or with all of `.Release`.
pub(super) fn mentions_revision(text: &str) -> bool {
    let mut actions = text.split("{{").skip(1).map(|part| part.split("}}").next().unwrap_or_default());
    actions.any(|action| {
        action.contains("Revision") || action.split("Release").skip(1).any(|rest| !rest.starts_with('.'))
    })
}

/// Whether any file of the chart does.
pub(super) fn reads_revision(archive: &[u8]) -> bool {
    let mut reads = false;
    each_file(archive, |_, content| reads |= mentions_revision(&String::from_utf8_lossy(content))).is_err()
        || reads
}

/// Whether any file of the chart has `word` in it.
pub(super) fn mentions(archive: &[u8], word: &str) -> bool {
    let mut found = false;
    each_file(archive, |_, content| found |= String::from_utf8_lossy(content).contains(word)).is_err()
        || found
}

/// The words by which a template reads the cluster.
pub(super) const OF_THE_CLUSTER: [&str; 2] = ["Capabilities", "lookup"];

/// Whether what it renders may depend on the cluster.
pub(super) fn asks_the_cluster(archive: &[u8]) -> bool {
    OF_THE_CLUSTER.iter().any(|word| mentions(archive, word))
}

/// Its values.yaml, or null.
pub(super) fn default_values(archive: &[u8]) -> Value {
    let read = || yaml::documents(&yaml::text(&open(archive).ok()?.values?).ok()?).ok()?.pop();
    read().unwrap_or_default()
}

/// `archive` as the release `number` sees it. `helm template` knows only the first, so a template is added that sets the
/// number. helm renders the deepest file first, and reads gzip streams that follow one another as one.
pub(super) fn for_release(archive: &[u8], number: u64) -> io::Result<Vec<u8>> {
    if number <= 1 {
        return Ok(archive.to_vec());
    }
    let template = format!("{{{{ $_ := set .Release \"Revision\" {number} }}}}");
    let (mut tar, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
    header.set_size(template.len() as u64);
    tar.append_data(
        &mut header,
        format!("c/templates/{}revision.yaml", "z/".repeat(36)),
        template.as_bytes(),
    )?;
    // Without the end that a whole archive has.
    Ok([&gzip::pack(tar.get_ref()), archive].concat())
}

/// It is an error if the file is not whole.
fn open(archive: &[u8]) -> Result<Files, Failure> {
    limits::ARCHIVE.check(archive.len())?;
    let not_a_chart = || invalid("the archive is not a chart's .tgz file");
    let tar = gzip::unpack(archive, limits::UNPACKED_CHART);
    let tar =
        tar.map_err(|failure| if failure.is(ConditionReason::TooLarge) { failure } else { not_a_chart() })?;
    scan(&tar).map_err(|_| not_a_chart())
}

pub(crate) fn describe(archive: &[u8]) -> Result<Chart, Failure> {
    let Files { chart, reads_capabilities, .. } = open(archive)?;
    let chart_file = chart.ok_or_else(|| invalid("the archive has no Chart.yaml in its top folder"))?;
    let Metadata { name, version } =
        yaml::typed(&chart_file).map_err(|why| invalid(format!("Chart.yaml: {why}")))?;
    Ok(Chart { name: ChartName { name, version }, reads_capabilities })
}

fn scan(tar: &[u8]) -> io::Result<Files> {
    let mut files = Files::default();
    for entry in tar::Archive::new(tar).entries()? {
        let (mut entry, mut content) = (entry?, Vec::new());
        entry.read_to_end(&mut content)?;
        // A packed subchart is not opened, so it is assumed to read them.
        files.reads_capabilities |=
            gzip::is_packed(&content) || String::from_utf8_lossy(&content).contains("Capabilities");
        match entry.path()? {
            path if path.components().count() != 2 => {}
            path if path.ends_with("Chart.yaml") => files.chart = Some(content),
            path if path.ends_with("values.yaml") => files.values = Some(content),
            _ => {}
        }
    }
    Ok(files)
}
