//! Looks inside a chart archive without unpacking it to disk.

use std::io::{self, Read};

use flate2::read::GzDecoder;
use serde::Deserialize;

use crate::yaml;

/// Helm's own limit on an unpacked chart.
const LARGEST_UNPACKED: u64 = 100 << 20;

#[derive(Deserialize)]
struct Metadata {
    name: String,
    version: String,
}

/// The name and version of the chart in a .tgz file. It is an error if the file is not whole.
pub fn describe(archive: &[u8]) -> Result<String, String> {
    let chart_file =
        chart_file(archive).map_err(|error| format!("it is not a chart's .tgz file ({error})"))?;
    let chart_file = chart_file.ok_or("it has no Chart.yaml in its top folder")?;
    let options = serde_saphyr::options! { with_snippet: false };
    let Metadata { name, version } = yaml::text(&chart_file)
        .and_then(|text| {
            serde_saphyr::from_str_with_options(&text, options).map_err(|error| error.to_string())
        })
        .map_err(|why| format!("Chart.yaml: {why}"))?;
    Ok(format!("{name} {version}"))
}

fn chart_file(archive: &[u8]) -> io::Result<Option<Vec<u8>>> {
    let mut found = None;
    for entry in tar::Archive::new(GzDecoder::new(archive).take(LARGEST_UNPACKED)).entries()? {
        let mut entry = entry?;
        let path = entry.path()?;
        if path.components().count() == 2 && path.ends_with("Chart.yaml") {
            entry.read_to_end(found.insert(Vec::new()))?;
        }
    }
    Ok(found)
}
