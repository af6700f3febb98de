//! Looks inside a chart archive without unpacking it to disk.

use std::io::{self, Read};

use serde::Deserialize;

use super::invalid;
use crate::{Failure, gzip, limits, yaml};

pub(super) struct Chart {
    /// Its name and version.
    pub(super) title: String,
    pub(super) reads_capabilities: bool,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
    version: String,
}

/// It is an error if the file is not whole.
pub(super) fn describe(archive: &[u8]) -> Result<Chart, Failure> {
    limits::ARCHIVE.check(archive.len())?;
    let not_a_chart = || invalid("the archive is not a chart's .tgz file");
    let tar = gzip::unpack(archive, limits::UNPACKED_CHART);
    let tar = tar.map_err(|failure| if failure.is(limits::TOO_LARGE) { failure } else { not_a_chart() })?;
    let (chart_file, reads_capabilities) = scan(&tar).map_err(|_| not_a_chart())?;
    let chart_file = chart_file.ok_or_else(|| invalid("the archive has no Chart.yaml in its top folder"))?;
    let options = serde_saphyr::options! { with_snippet: false, emit_comments: false, budget: serde_saphyr::budget! { max_depth: yaml::DEEPEST } };
    let Metadata { name, version } = yaml::text(&chart_file)
        .and_then(|text| {
            yaml::with_room(|| serde_saphyr::from_str_with_options(&text, options))
                .map_err(|error| error.to_string())
        })
        .map_err(|why| invalid(format!("Chart.yaml: {why}")))?;
    Ok(Chart { title: format!("{name} {version}"), reads_capabilities })
}

/// Chart.yaml, and whether any file may mention the cluster's capabilities.
fn scan(tar: &[u8]) -> io::Result<(Option<Vec<u8>>, bool)> {
    let (mut chart_file, mut mentioned) = (None, false);
    for entry in tar::Archive::new(tar).entries()? {
        let (mut entry, mut content) = (entry?, Vec::new());
        entry.read_to_end(&mut content)?;
        // A packed subchart is not opened, so it is taken to.
        mentioned |= gzip::is_packed(&content) || String::from_utf8_lossy(&content).contains("Capabilities");
        let path = entry.path()?;
        if path.components().count() == 2 && path.ends_with("Chart.yaml") {
            chart_file = Some(content);
        }
    }
    Ok((chart_file, mentioned))
}
