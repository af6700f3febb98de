//! The names of objects that a chart has made from a Secret's values.

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::RwLock;
use sower_proto::condition::Verdict;

tokio::task_local! {
    static CURRENT: SecretNames;
}

/// Those of one seed. All text about its objects passes through [`conceal`](Self::conceal).
#[derive(Clone, Default)]
pub struct SecretNames(Arc<RwLock<BTreeSet<String>>>);

impl SecretNames {
    pub(crate) fn add(&self, names: &[String]) {
        if !names.is_empty() {
            self.0.write().extend(names.iter().cloned());
        }
    }

    /// `text` without them.
    pub fn conceal(&self, text: &str) -> String {
        // Of two that begin alike, the longer comes first.
        self.0.read().iter().rev().fold(text.to_owned(), |text, name| {
            let (mut clean, mut done) = (String::new(), 0);
            for (at, _) in text.match_indices(name.as_str()) {
                let (before, after) = (&text[..at], &text[at + name.len()..]);
                if !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric) {
                    clean.extend([&text[done..at], "[withheld]"]);
                    done = at + name.len();
                }
            }
            clean + &text[done..]
        })
    }

    /// `verdict` without them.
    pub fn conceal_verdict(&self, verdict: Verdict) -> Verdict {
        Verdict { message: self.conceal(&verdict.message), ..verdict }
    }

    /// Keeps them out of the spans of the requests that `work` makes.
    pub async fn out_of_spans<F: Future>(&self, work: F) -> F::Output {
        CURRENT.scope(self.clone(), work).await
    }

    /// `text` as the span of a request may have it.
    pub(crate) fn for_span(text: &str) -> String {
        CURRENT.try_with(|names| names.conceal(text)).unwrap_or_else(|_| text.to_owned())
    }
}
