//! `sower tree`.

use serde_json::json;
use sower_proto::{InquirySpec, Node, ReplicaAnswer, TreeInquiry};

use super::{
    HubArgs, inquire,
    output::{self, Report},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  sower tree\n  sower tree eu- --limit 100")]
pub(super) struct Args {
    /// Show only the actors whose key has this in it, such as a Seed's name
    #[arg(default_value = "", hide_default_value = true)]
    key: String,
    /// The most actors of one type to show for each replica; those that have restarted or are busy come first
    #[arg(long, default_value_t = TreeInquiry::limit(), value_name = "N", value_parser = clap::value_parser!(u16).range(..=1000))]
    limit: u16,
    #[command(flatten)]
    inquiry: inquire::Args,
    #[command(flatten)]
    report: Report,
}

pub(super) async fn run(args: &Args, hub: &HubArgs) -> anyhow::Result<()> {
    let tree = Some(TreeInquiry { key: args.key.clone(), limit: args.limit });
    let answers = args.inquiry.ask(hub, InquirySpec { tree, ..InquirySpec::default() }).await?;
    let text: Vec<_> = answers.replicas.iter().map(|answer| replica(answer, !args.key.is_empty())).collect();
    output::print(&args.report.either(&text.join("\n\n"), &json!({"replicas": answers.replicas})))?;
    answers.check()
}

fn replica(answer: &ReplicaAnswer, is_filtered: bool) -> String {
    let mut notes = vec![answer.role.clone()];
    notes.extend((!answer.worker.is_empty()).then(|| format!("worker {}", answer.worker)));
    notes.extend(answer.problem.iter().map(|why| format!("no answer: {why}")));
    let mut lines = Vec::new();
    if let Some(tree) = &answer.tree {
        notes.extend([format!("sower {}", tree.version), counted(tree.shards, "shard", "shards")]);
        notes.extend(
            (tree.dropped_messages > 0)
                .then(|| counted(tree.dropped_messages, "message dropped", "messages dropped")),
        );
        draw(&tree.nodes, "", is_filtered, &mut lines);
    }
    lines.insert(0, format!("{}  ({})", answer.name, notes.join(", ")));
    lines.iter().map(|line| output::plain(line)).collect::<Vec<_>>().join("\n")
}

/// `nodes` are siblings, each followed by those below it.
fn draw(nodes: &[Node], indent: &str, hide_empty: bool, lines: &mut Vec<String>) {
    let Some(depth) = nodes.first().map(|it| it.depth) else { return };
    let groups: Vec<_> =
        nodes.chunk_by(|_, next| next.depth > depth).filter(|rows| !hide_empty || rows.len() > 1).collect();
    for (place, (node, below)) in groups.iter().filter_map(|it| it.split_first()).enumerate() {
        let (branch, stem) = if place + 1 == groups.len() { ("└─", "   ") } else { ("├─", "│  ") };
        let shown = below.iter().filter(|node| node.depth == depth + 1).count() as u64;
        let mut notes = Vec::new();
        if depth % 2 == 0 {
            notes.push(counted(node.count, "actor", "actors"));
            notes.extend((shown < node.count).then(|| format!("{shown} shown")));
        } else {
            notes.push(counted(node.count, "pass", "passes"));
            notes.extend((node.restarts > 0).then(|| counted(node.restarts, "restart", "restarts")));
            notes.extend(node.busy.then(|| "busy".to_owned()));
        }
        lines.push(format!("{indent}{branch} {}  ({})", node.name, notes.join(", ")));
        draw(below, &format!("{indent}{stem}"), false, lines);
    }
}

fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_actor_is_drawn_below_its_parent() {
        let nodes = [
            (0, "seed", 3),
            (1, "a", 1),
            (2, "installation", 1),
            (3, "web", 2),
            (1, "b", 4),
            (0, "package", 1),
        ];
        let nodes = nodes.map(|(depth, name, count)| Node {
            depth,
            name: name.into(),
            count,
            restarts: u64::from(name == "b"),
            busy: false,
        });
        let mut lines = Vec::new();
        draw(&nodes, "", false, &mut lines);
        let expected = [
            "├─ seed  (3 actors, 2 shown)",
            "│  ├─ a  (1 pass)",
            "│  │  └─ installation  (1 actor)",
            "│  │     └─ web  (2 passes)",
            "│  └─ b  (4 passes, 1 restart)",
            "└─ package  (1 actor, 0 shown)",
        ];
        assert_eq!(lines, expected);
    }
}
