//! Reads what is wrong from a pod's status. No I/O.
//!
//! A failing pod cycles through several states. Each cycle has one wording here, so that it costs one status write.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::ResourceExt;
use serde_json::Value;
use sower_proto::MetaExt;

/// Of the words of the kubelet or the scheduler.
const MOST_CHARACTERS: usize = 400;
/// The kubelet forgets a container's crashes once it has run for so long.
const STABLE_AFTER: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Trouble {
    /// Reasons, container names and exit codes.
    summary: String,
    /// What Kubernetes says. It may quote the pod's spec.
    message: Option<String>,
}

impl Trouble {
    fn new(summary: impl Into<String>, message: Option<&str>) -> Self {
        let message = message.filter(|text| !text.is_empty());
        Self {
            summary: summary.into(),
            message: message.map(|text| text.chars().take(MOST_CHARACTERS).collect()),
        }
    }

    pub(super) fn describe(self, withholds: bool) -> String {
        match self.message {
            None => self.summary,
            Some(_) if withholds => {
                format!("{}; its message is withheld, as it may quote a Secret", self.summary)
            }
            Some(message) => format!("{}: {message}", self.summary),
        }
    }
}

/// Why the pods of a workload are not created at all, as under a quota. `body` is the workload without its metadata.
pub(super) fn refusal(body: &Value) -> Option<Trouble> {
    let failure = crate::workload::replica_failure(body)?;
    Some(Trouble::new(failure["reason"].as_str()?, failure["message"].as_str()))
}

/// The newest pod with a trouble is that of the release under way. An older one may be what the release fixes.
pub(super) fn newest_trouble(pods: &[Pod], now: Timestamp) -> Option<(String, Trouble)> {
    let staying = pods.iter().filter(|pod| !pod.metadata.is_deleting());
    let troubled = staying.filter_map(|pod| Some((pod, trouble(pod, now)?)));
    let (pod, trouble) =
        troubled.max_by_key(|(pod, _)| (&pod.metadata.creation_timestamp, &pod.metadata.name))?;
    Some((pod.name_any(), trouble))
}

pub(super) fn trouble(pod: &Pod, now: Timestamp) -> Option<Trouble> {
    let status = pod.status.as_ref()?;
    let unmet =
        |type_: &str| status.conditions.iter().flatten().find(|it| it.type_ == type_ && it.status == "False");
    if let Some(unscheduled) = unmet("PodScheduled") {
        return Some(Trouble::new(unscheduled.reason.as_deref()?, unscheduled.message.as_deref()));
    }
    if let Some(reason) = &status.reason {
        return Some(Trouble::new(reason, status.message.as_deref()));
    }
    let (init, main) =
        (status.init_container_statuses.iter().flatten(), status.container_statuses.iter().flatten());
    let unready: Vec<_> = init.chain(main.clone()).filter(|container| !container.ready).collect();
    let is_running =
        |container: &&ContainerStatus| container.state.iter().any(|state| state.running.is_some());
    let unprobed = || {
        let name = &main.filter(is_running).find(|container| !container.ready)?.name;
        Some(Trouble::new(format!("container {name} runs, and its probes have not passed"), None))
    };
    let starting = || {
        let reason = unready.iter().find_map(|it| it.state.as_ref()?.waiting.as_ref()?.reason.as_ref())?;
        Some(Trouble::new(reason, None))
    };
    let may_quote = !has_secrets_in_env(pod);
    unready
        .iter()
        .find_map(|container| failure(container, may_quote, now))
        .or_else(unprobed)
        .or_else(starting)
}

/// The runtime quotes the command and the environment of a container that it cannot start.
fn has_secrets_in_env(pod: &Pod) -> bool {
    let mut containers =
        pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten().chain(&spec.containers));
    containers.any(|container| {
        let mut sources = container.env.iter().flatten().flat_map(|variable| &variable.value_from);
        sources.any(|source| source.secret_key_ref.is_some())
            || container.env_from.iter().flatten().any(|source| source.secret_ref.is_some())
    })
}

/// What has gone wrong with a container that is not ready. Its termination message is its own output, and is left out.
fn failure(container: &ContainerStatus, may_quote: bool, now: Timestamp) -> Option<Trouble> {
    let (name, state) = (&container.name, container.state.as_ref()?);
    let exit = |end: &ContainerStateTerminated| {
        let cause = end.reason.as_ref().filter(|reason| !matches!(reason.as_str(), "Error" | "Completed"));
        let cause = cause.map(|reason| format!(" ({reason})")).unwrap_or_default();
        format!("container {name} exited with code {}{cause}", end.exit_code)
    };
    let waiting = state.waiting.as_ref();
    let (reason, message) =
        (waiting.and_then(|it| it.reason.as_deref()), waiting.and_then(|it| it.message.as_deref()));
    let earlier_end = container.last_state.as_ref().and_then(|state| state.terminated.as_ref());
    let was_stable = |start: &Option<Time>, end: Timestamp| {
        // One that never started has the start of the epoch.
        start.as_ref().is_some_and(|start| {
            start.0 > Timestamp::UNIX_EPOCH && start.0.duration_until(end) > STABLE_AFTER
        })
    };
    // A restart long ago, or after a long run, is no loop.
    let is_in_loop = |end: &&ContainerStateTerminated| {
        let ended = end.finished_at.as_ref().map_or(now, |time| time.0);
        state
            .running
            .as_ref()
            .is_none_or(|run| !was_stable(&run.started_at, now) && !was_stable(&end.started_at, ended))
    };
    match (reason, earlier_end.filter(is_in_loop)) {
        (Some("ErrImagePull" | "ImagePullBackOff"), _) => {
            let cause = message.and_then(|text| text.rsplit("ErrImagePull: ").next());
            Some(Trouble::new("ImagePullBackOff", cause))
        }
        (None | Some("CrashLoopBackOff" | "RunContainerError"), Some(end)) => {
            // Only the runtime writes the message of a container that never started.
            let message = end.message.as_deref().filter(|_| end.reason.as_deref() == Some("StartError"));
            Some(Trouble::new(format!("CrashLoopBackOff: {}", exit(end)), message.filter(|_| may_quote)))
        }
        (Some("ContainerCreating" | "PodInitializing"), _) => None,
        (Some(reason @ ("CreateContainerError" | "RunContainerError")), _) => {
            Some(Trouble::new(reason, message.filter(|_| may_quote)))
        }
        (Some(reason), _) => Some(Trouble::new(reason, message)),
        (None, None) => state
            .terminated
            .as_ref()
            .filter(|end| end.exit_code != 0)
            .map(|end| Trouble::new(exit(end), None)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(name: &str, year: u32, container: &Value) -> Pod {
        let mut container = container.clone();
        container["name"] = "web".into();
        let metadata = json!({"name": name, "creationTimestamp": format!("{year}-01-01T00:00:00Z")});
        serde_json::from_value(json!({"metadata": metadata, "status": {"containerStatuses": [container]}}))
            .unwrap()
    }

    fn now() -> Timestamp {
        "2030-01-01T12:00:00Z".parse().unwrap()
    }

    fn said(container: &Value, withholds: bool) -> Option<String> {
        trouble(&pod("a", 2020, container), now()).map(|trouble| trouble.describe(withholds))
    }

    #[test]
    fn a_crash_loop_has_one_wording_in_all_of_its_states_and_never_quotes_the_container() {
        let end = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "message": "password"}});
        let backing_off = json!({"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 20s"}});
        for state in [json!({"running": {}}), end.clone(), backing_off] {
            assert_eq!(
                said(&json!({"state": state, "lastState": end}), false).unwrap(),
                "CrashLoopBackOff: container web exited with code 137 (OOMKilled)"
            );
        }
        assert_eq!(said(&json!({"state": {"running": {}}, "lastState": end, "ready": true}), false), None);
    }

    #[test]
    fn a_failing_pull_has_one_wording_which_is_withheld_where_it_may_quote_a_secret() {
        let backing_off = "Back-off pulling image \"x\": ErrImagePull: x: not found";
        for (reason, message) in [("ErrImagePull", "x: not found"), ("ImagePullBackOff", backing_off)] {
            let container = json!({"state": {"waiting": {"reason": reason, "message": message}}});
            assert_eq!(said(&container, false).unwrap(), "ImagePullBackOff: x: not found");
            assert!(!said(&container, true).unwrap().contains("not found"));
        }
    }

    #[test]
    fn a_container_that_has_succeeded_is_no_trouble() {
        let ended = |code: i32| said(&json!({"state": {"terminated": {"exitCode": code}}}), false);
        assert_eq!((ended(0), ended(7)), (None, Some("container web exited with code 7".into())));
    }

    #[test]
    fn the_newest_pod_with_a_trouble_speaks_for_all() {
        let (unready, ready) =
            (json!({"state": {"running": {}}}), json!({"state": {"running": {}}, "ready": true}));
        let pods = [pod("z", 2020, &unready), pod("b", 2021, &unready), pod("c", 2022, &ready)];
        assert_eq!(newest_trouble(&pods, now()).unwrap().0, "b");
    }

    #[test]
    fn a_restart_long_ago_or_after_a_long_run_is_no_crash_loop() {
        let at = |time: &str| format!("2030-01-01T{time}:00Z");
        for (first, second, is_loop) in
            [("11:58", "11:59", true), ("09:00", "11:59", false), ("08:59", "09:00", false)]
        {
            let end =
                json!({"terminated": {"exitCode": 255, "startedAt": at(first), "finishedAt": at(second)}});
            let said =
                said(&json!({"state": {"running": {"startedAt": at(second)}}, "lastState": end}), false)
                    .unwrap();
            assert_eq!(
                (said.contains("CrashLoopBackOff"), said.contains("probes")),
                (is_loop, !is_loop),
                "{said}"
            );
        }
    }

    #[test]
    fn the_runtime_is_not_quoted_where_the_environment_has_a_secret() {
        let end =
            json!({"terminated": {"exitCode": 128, "reason": "StartError", "message": "exec: password"}});
        let mut pod =
            pod("a", 2020, &json!({"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": end}));
        let quotes = |pod: &Pod| trouble(pod, now()).unwrap().describe(false).contains("password");
        assert!(quotes(&pod));
        pod.spec = serde_json::from_value(
            json!({"containers": [{"name": "web", "envFrom": [{"secretRef": {"name": "s"}}]}]}),
        )
        .unwrap();
        assert!(!quotes(&pod));
    }
}
