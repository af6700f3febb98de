//! One trace across the connection.

use std::collections::BTreeSet;

use crate::rig::{Collector, Rig, config_map, eventually};

#[tokio::test]
async fn one_trace_leads_from_the_hub_s_edit_to_the_apply_on_the_seed() {
    let (mut rig, [of_hub, of_agent]) =
        (Rig::for_agents(&[]).await, [Collector::start().await, Collector::start().await]);
    let mut commands =
        [rig.command(&[]), rig.agent_command(&rig.seeds[0], Some(&rig.invite("a", &[]).await))];
    for (command, collector) in commands.iter_mut().zip([&of_hub, &of_agent]) {
        command
            .envs([("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.endpoint), ("OTEL_BSP_SCHEDULE_DELAY", "50")]);
    }
    let [sower, agent] = commands;
    rig.start_with(sower).await;
    let _agent = rig.spawn_agent(agent);
    rig.package("app", &config_map("app", "1")).await;
    rig.install(&["app"]).await;
    rig.no_backlog().await;
    rig.package("app", &config_map("app", "2")).await;
    rig.seeds[0].holds("app", "2").await;
    rig.settled().await;

    let id = rig.hub.get("Installation", &rig.installation("a", "app")).await["status"]["traceId"].take();
    for (collector, expected) in [
        (&of_hub, ["observe", "plan", "reconcile installation"]),
        (&of_agent, ["render", "apply", "PATCH configmaps"]),
    ] {
        eventually(async || {
            let trace = collector.spans().into_iter().filter(|span| id == hex::encode(&span.trace_id));
            let names: BTreeSet<_> = trace.map(|span| span.name).collect();
            expected.iter().all(|name| names.contains(*name)).then_some(()).ok_or(names)
        })
        .await;
    }
}
