//! Printing.

use std::{
    fmt::Debug,
    io::{self, IsTerminal, Write},
    sync::LazyLock,
};

use clap::ValueEnum;
use console::Style;
use serde::Serialize;
use serde_json::{Value, json};
use tabwriter::TabWriter;

use crate::document::document;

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
        objects.iter_mut().for_each(Value::sort_all_objects);
        print(&match (self.output, &*objects) {
            (Format::Json, [only]) => format!("{only:#}\n"),
            (Format::Json, _) => {
                format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": objects}))
            }
            (Format::Yaml, _) => objects.iter().map(document).collect::<Result<_, _>>()?,
        })
    }
}

/// The flag of commands that say what they did.
#[derive(clap::Args)]
pub(super) struct Report {
    /// The format to print
    #[arg(short, long, default_value = "text", value_parser = ["text", "json"], value_name = "FORMAT")]
    output: String,
}

impl Report {
    pub(super) fn is_json(&self) -> bool {
        self.output == "json"
    }

    pub(super) fn either(&self, text: &str, json: &Value) -> String {
        if self.is_json() { format!("{json:#}\n") } else { format!("{text}\n") }
    }
}

/// Messages quote seeds and charts, which must not be able to steer the terminal.
pub(super) fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// `text` in `style` on a terminal, unless NO_COLOR is set.
pub(super) fn paint(style: Style, text: &str) -> String {
    static IS_ON: LazyLock<bool> = LazyLock::new(|| {
        let variable = |name| std::env::var_os(name).unwrap_or_default();
        io::stdout().is_terminal() && variable("NO_COLOR").is_empty() && variable("TERM") != "dumb"
    });
    style.force_styling(*IS_ON).apply_to(text).to_string()
}

/// The name of a state, in its colour.
pub(super) fn state(state: impl Debug) -> String {
    let (name, style) = (format!("{state:?}"), Style::new());
    let style = match &*name {
        "Ready" | "Complete" => style.green(),
        "Stalled" | "Failed" | "RolledBack" => style.red().bold(),
        "Unwanted" | "Superseded" | "Unused" => style.dim(),
        _ => style.yellow(),
    };
    paint(style, &name)
}

/// Lines up the cells of `rows`, which are parted by tabs.
pub(super) fn columns(rows: &[String]) -> anyhow::Result<String> {
    let mut out = TabWriter::new(Vec::new()).padding(3).ansi(true);
    out.write_all(rows.join("\n").as_bytes())?;
    Ok(String::from_utf8(out.into_inner()?)?)
}

/// The first few of `names`, and how many more there are.
pub(super) fn sample<S: AsRef<str>>(names: &[S]) -> String {
    let shown: Vec<_> = names.iter().take(if names.len() > 4 { 3 } else { 4 }).map(AsRef::as_ref).collect();
    let more = (shown.len() < names.len()).then(|| format!(" and {} more", names.len() - shown.len()));
    plain(&(shown.join(", ") + &more.unwrap_or_default()))
}

/// As `sample`, with their number if that is more than one.
pub(super) fn seeds<S: AsRef<str>>(names: &[S]) -> String {
    if names.len() == 1 { sample(names) } else { format!("{} seeds: {}", names.len(), sample(names)) }
}

/// Writes to standard output. A reader that has left, as `head` does, is no error.
pub(super) fn print(text: &str) -> anyhow::Result<()> {
    Ok(write(text).map(drop)?)
}

/// Returns whether there is still a reader.
pub(super) fn write(text: &str) -> io::Result<bool> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
        written => Ok(written.is_ok()),
    }
}

/// Writes a line to standard error.
pub(super) fn note(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}
