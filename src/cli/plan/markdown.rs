//! A plan as a comment for a pull request. All that users or charts have written stands in code, and so stays text.

use sower_plan::Index;

use super::text;
use crate::{cli::output::sample, offline::outcome::Outcome};

/// GitHub takes 65,536 characters in a comment.
const LONGEST_PART: usize = 20_000;

pub(super) fn comment(outcome: &Outcome, index: &Index, pruned: &[String]) -> String {
    let mut parts = vec!["### sower plan".to_owned(), text::totals(outcome, index)];
    let edits = text::edits(outcome, false);
    parts.extend((!edits.is_empty()).then(|| block("text", &edits)));
    let row = |group: text::Group| {
        let details: Vec<_> =
            group.details.iter().map(|(label, text)| format!("{label}: {}", cell(text))).collect();
        let [names, namespace, seeds] = [&group.names, &group.namespace, &group.seeds].map(|text| cell(text));
        format!("| {} | {names} | {namespace} | {seeds} | {} |\n", group.action, details.join("<br>"))
    };
    let rows: String = text::groups(outcome, index).into_iter().map(row).collect();
    if !rows.is_empty() {
        let (rows, rest) = cut(&rows);
        parts.push(format!(
            "| Action | Add-on | Namespace | Seeds | Details |\n|---|---|---|---|---|\n{}{rest}",
            rows.trim_end()
        ));
    }
    parts.extend((!pruned.is_empty()).then(|| format!("Counted as deleted: {}.", cell(&sample(pruned)))));
    let (problems, diffs) = (text::problems(outcome, false), text::diffs(outcome));
    parts.extend((!problems.is_empty()).then(|| format!("**Problems**\n\n{}", block("text", &problems))));
    let diffs = console::strip_ansi_codes(&diffs);
    parts.extend(
        (!diffs.is_empty()).then(|| {
            format!("<details><summary>Objects</summary>\n\n{}\n\n</details>", block("diff", &diffs))
        }),
    );
    let takeovers = text::takeovers(outcome, false);
    parts.extend((!takeovers.is_empty()).then(|| format!("**Takeover**\n\n{}", block("text", &takeovers))));
    parts.join("\n\n") + "\n"
}

/// The whole lines of `text` that there is room for, and what to say of the rest.
fn cut(text: &str) -> (&str, String) {
    if text.len() <= LONGEST_PART {
        return (text, String::new());
    }
    let (shown, rest) =
        text.split_at(text[..text.floor_char_boundary(LONGEST_PART)].rfind('\n').unwrap_or_default());
    (shown, format!("\n\n{} more lines are left out; `-o text` has them.", rest.trim().lines().count()))
}

/// More backticks than `text` has in a row, and at least `least`.
fn fence(text: &str, least: usize) -> String {
    "`".repeat(text.split(|it| it != '`').map(|run| run.len() + 1).max().unwrap_or_default().max(least))
}

fn cell(text: &str) -> String {
    let (fence, pad) = (fence(text, 1), if text.contains('`') { " " } else { "" });
    // In a table, a backslash before the escape would undo it.
    format!("{fence}{pad}{}{pad}{fence}", text.replace("\\|", "\\ |").replace('|', "\\|"))
}

fn block(language: &str, text: &str) -> String {
    let ((text, rest), fence) = (cut(text), fence(text, 3));
    format!("{fence}{language}\n{text}\n{fence}{rest}")
}

#[cfg(test)]
mod tests {
    use super::{block, cell};

    #[test]
    fn no_text_can_end_its_cell_or_its_block() {
        assert_eq!(cell("a|`b` @c"), "`` a\\|`b` @c ``");
        assert_eq!(block("diff", "```\n# a"), "````diff\n```\n# a\n````");
        assert!(
            block("diff", &"a\n".repeat(50_000))
                .ends_with("```\n\n40000 more lines are left out; `-o text` has them.")
        );
    }
}
