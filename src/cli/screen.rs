//! Output that follows changes.

use console::Term;

use super::output::write;

/// Shows a text that changes: in place on a terminal, and otherwise one after another.
pub(super) struct Screen {
    terminal: Option<Term>,
    shown: String,
    has_left: bool,
}

impl Screen {
    pub(super) fn new(is_json: bool) -> Self {
        Self {
            terminal: Some(Term::stdout()).filter(|term| term.is_term() && !is_json),
            shown: String::new(),
            has_left: false,
        }
    }

    pub(super) fn redraws(&self) -> bool {
        self.terminal.is_some()
    }

    /// Whether the reader has left, as `head` does.
    pub(super) fn has_left(&self) -> bool {
        self.has_left
    }

    pub(super) fn show(&mut self, text: String) -> anyhow::Result<()> {
        if text == self.shown {
            return Ok(());
        }
        let gap = match self.terminal.as_ref().map(|term| (term, term.size())) {
            // What has scrolled away cannot be drawn over.
            Some((terminal, (height, width))) if rows(&self.shown, width.into()) >= height.into() => {
                terminal.clear_screen().map(|()| "")?
            }
            Some((terminal, (_, width))) => {
                terminal.clear_last_lines(rows(&self.shown, width.into())).map(|()| "")?
            }
            None if self.shown.is_empty() => "",
            None => "\n",
        };
        self.has_left = !write(&format!("{gap}{text}"))?;
        self.shown = text;
        Ok(())
    }
}

/// How many rows `text` takes on a terminal that is `width` wide.
fn rows(text: &str, width: usize) -> usize {
    text.lines().map(|line| console::measure_text_width(line).div_ceil(width.max(1)).max(1)).sum()
}

/// Waits until there may be something new to show, and for the changes that come right after it.
pub(super) async fn next_change(changes: &mut tokio::sync::watch::Receiver<u64>) {
    // A broken watch is no change, so it is looked for every second.
    let _ = tokio::time::timeout(std::time::Duration::from_secs(1), changes.changed()).await;
    tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    changes.mark_unchanged();
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_redraw_covers_the_lines_that_wrapped() {
        assert_eq!(super::rows("12345\n\n123456\n", 5), 4);
    }
}
