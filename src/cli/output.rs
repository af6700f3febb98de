//! Printing.

use std::io::{self, Write};

use clap::ValueEnum;
use serde::Serialize;
use serde_json::json;

/// The flag of commands that print Kubernetes objects.
#[derive(clap::Args)]
pub(super) struct Objects {
    /// The format to print
    #[arg(short, long, value_enum, default_value = "yaml", value_name = "FORMAT")]
    pub(super) output: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Format {
    Yaml,
    Json,
}

impl Objects {
    /// Prints what `kubectl apply -f -` reads.
    pub(super) fn print(&self, objects: &[impl Serialize]) -> anyhow::Result<()> {
        let mut objects = objects.iter().map(serde_json::to_value).collect::<Result<Vec<_>, _>>()?;
        objects.iter_mut().for_each(serde_json::Value::sort_all_objects);
        print(&match (self.output, &*objects) {
            (Format::Json, [only]) => format!("{only:#}\n"),
            (Format::Json, _) => {
                format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": objects}))
            }
            (Format::Yaml, _) => {
                // Each begins with a marker, so that the output of several commands can be joined.
                let document = |object| serde_saphyr::to_string(object).map(|yaml| format!("---\n{yaml}"));
                objects.iter().map(document).collect::<Result<_, _>>()?
            }
        })
    }
}

/// Writes to standard output. A reader that has left, as `head` does, is no error.
pub(super) fn print(text: &str) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Writes a line to standard error.
pub(super) fn note(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}
