//! What the program has logged.

use serde_json::Value;

use super::{Rig, eventually};

impl Rig {
    /// The key and the causes of each pass that actors of type `actor` have ended since sower started.
    pub fn passes(&self, actor: &str) -> Vec<(String, String)> {
        let lines = self
            .log()
            .into_iter()
            .filter(|line| line["message"] == "pass ended" && line["span"]["actor"] == actor);
        lines
            .map(|line| {
                ["key", "causes"].map(|field| line["span"][field].as_str().unwrap().to_owned()).into()
            })
            .collect()
    }

    /// Waits for `key` to end a pass that had `cause`.
    pub async fn passed(&self, actor: &str, key: &str, cause: &str) {
        eventually(async || {
            let passes = self.passes(actor);
            passes.iter().any(|pass| pass.0 == key && pass.1.contains(cause)).then_some(()).ok_or(passes)
        })
        .await;
    }

    /// Each whole line that sower has logged.
    pub fn log(&self) -> Vec<Value> {
        let output = self.sower().output();
        let lines = output.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines.map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"))).collect()
    }
}
