//! Whether an object is healthy, by the rules of kstatus.

pub(crate) mod rule;

use serde_json::Value;

use crate::object::{API_SERVICE, CRD, GroupKind};

/// How one object is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Health {
    Healthy,
    Progressing(String),
    Warning(String),
    Failed(String),
}

use Health::{Failed, Healthy, Progressing};

impl Health {
    /// The same, without the controller's words.
    pub(crate) fn withheld(self) -> Self {
        let why = |state| format!("{state}; its own words are withheld, as they may quote a Secret");
        match self {
            Healthy => Healthy,
            Progressing(_) => Progressing(why("it is not ready")),
            Self::Warning(_) => Self::Warning(why("it has a warning")),
            Failed(_) => Failed(why("it has failed")),
        }
    }
}

/// `body` is the object without its metadata.
pub(crate) fn health(kind: &GroupKind, generation: Option<i64>, body: &Value) -> Health {
    let object = Object(body);
    let observed = body["status"]["observedGeneration"].as_i64();
    // These controllers always report a generation, so none means that they have not looked yet.
    let observed = observed.or((kind.group == "apps").then_some(0));
    if let Some(unseen) = unseen(generation, observed) {
        return unseen;
    }
    let unhealthy = match kind.pair() {
        ("apps", "Deployment") => object.deployment(),
        ("apps", "StatefulSet") => object.stateful_set(),
        ("apps", "DaemonSet") => object.daemon_set(),
        ("apps", "ReplicaSet") => object.short_of(object.replicas(), "availableReplicas", "available"),
        ("batch", "Job") => object.job(),
        ("", "Pod") => object.pod(),
        ("", "PersistentVolumeClaim") => waiting(body["status"]["phase"] != "Bound", "it is not bound"),
        CRD => object.crd(),
        API_SERVICE => object.api_service(),
        _ => object.standard(),
    };
    unhealthy.unwrap_or(Healthy)
}

/// What a module's default resource says of itself in `status.state`, unless that is nothing or Ready.
pub(crate) fn by_state(body: &Value) -> Option<Health> {
    let state = body["status"]["state"].as_str().filter(|state| !state.is_empty())?;
    let why = format!("its state is {}", state.chars().take(63).collect::<String>());
    match &*state.to_lowercase() {
        "ready" => None,
        "processing" | "deleting" => Some(Progressing(why)),
        "error" => Some(Failed(why)),
        _ => Some(Health::Warning(why)),
    }
}

fn unseen(generation: Option<i64>, observed: Option<i64>) -> Option<Health> {
    let behind = observed.zip(generation).is_some_and(|(observed, generation)| observed < generation);
    waiting(behind, "its controller has not seen the latest change")
}

fn waiting(holds: bool, why: &str) -> Option<Health> {
    holds.then(|| Progressing(why.to_owned()))
}

/// Each rule gives `None` if it finds nothing amiss.
struct Object<'a>(&'a Value);

impl Object<'_> {
    fn deployment(&self) -> Option<Health> {
        let replicas = self.replicas();
        let stuck = self
            .condition("Progressing", "False")
            .filter(|condition| condition["reason"] == "ProgressDeadlineExceeded");
        (stuck.map(|condition| Failed(message(condition))))
            .or_else(|| self.short_of(replicas, "updatedReplicas", "updated"))
            .or_else(|| self.short_of(replicas, "availableReplicas", "available"))
            .or_else(|| waiting(self.count("replicas") > replicas, "old replicas are still running"))
    }

    fn stateful_set(&self) -> Option<Health> {
        let strategy = &self.0["spec"]["updateStrategy"];
        let held_back = strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
        let to_update = if strategy["type"] == "OnDelete" { 0 } else { self.replicas() - held_back };
        (self.short_of(self.replicas(), "readyReplicas", "ready"))
            .or_else(|| self.short_of(to_update, "updatedReplicas", "updated"))
    }

    fn daemon_set(&self) -> Option<Health> {
        let wanted = self.count("desiredNumberScheduled");
        let to_update = if self.0["spec"]["updateStrategy"]["type"] == "OnDelete" { 0 } else { wanted };
        (self.short_of(to_update, "updatedNumberScheduled", "updated"))
            .or_else(|| self.short_of(wanted, "numberAvailable", "available"))
    }

    fn job(&self) -> Option<Health> {
        let done = self.condition("Complete", "True").or(self.condition("Suspended", "True"));
        (self.condition("Failed", "True").map(|condition| Failed(message(condition))))
            .or_else(|| waiting(done.is_none(), "it has not completed"))
    }

    fn pod(&self) -> Option<Health> {
        match self.0["status"]["phase"].as_str() {
            Some("Succeeded") => None,
            Some("Failed") => Some(Failed("its phase is Failed".into())),
            _ => waiting(self.condition("Ready", "True").is_none(), "it is not ready"),
        }
    }

    fn crd(&self) -> Option<Health> {
        (self.condition("NamesAccepted", "False").map(|condition| Failed(message(condition))))
            .or_else(|| waiting(self.condition("Established", "True").is_none(), "it is not established"))
    }

    fn api_service(&self) -> Option<Health> {
        let why =
            self.condition("Available", "False").map_or_else(|| "it is not available".to_owned(), message);
        waiting(self.condition("Available", "True").is_none(), &why)
    }

    fn standard(&self) -> Option<Health> {
        let unready = [("Reconciling", "True"), ("Ready", "False"), ("Ready", "Unknown")];
        let unready = unready.into_iter().find_map(|(type_, status)| self.condition(type_, status));
        (self.condition("Stalled", "True").map(|condition| Failed(message(condition))))
            .or(unready.map(|condition| Progressing(message(condition))))
    }

    fn short_of(&self, wanted: i64, field: &str, state: &str) -> Option<Health> {
        let count = self.count(field);
        (count < wanted).then(|| Progressing(format!("{count} of {wanted} replicas are {state}")))
    }

    fn replicas(&self) -> i64 {
        self.0["spec"]["replicas"].as_i64().unwrap_or(1)
    }

    fn count(&self, field: &str) -> i64 {
        self.0["status"][field].as_i64().unwrap_or(0)
    }

    fn condition(&self, type_: &str, status: &str) -> Option<&Value> {
        self.0["status"]["conditions"]
            .as_array()?
            .iter()
            .find(|condition| condition["type"] == type_ && condition["status"] == status)
    }
}

fn message(condition: &Value) -> String {
    let text = |field| condition[field].as_str().filter(|text| !text.is_empty());
    let bare = || format!("{} is {}", text("type").unwrap_or_default(), text("status").unwrap_or_default());
    text("message").or(text("reason")).map_or_else(bare, str::to_owned)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(kind: (&str, &str), body: &Value) -> Health {
        health(&GroupKind::new(kind), Some(2), body)
    }

    fn conditions(type_: &str, status: &str, reason: &str) -> Value {
        json!({"status": {"observedGeneration": 2, "conditions": [{"type": type_, "status": status, "reason": reason}]}})
    }

    #[test]
    fn a_deployment_is_healthy_only_when_rolled_out_at_its_generation() {
        let deployment = |seen: i64, all: i64, updated: i64, available: i64| {
            let status = json!({
                "observedGeneration": seen, "replicas": all, "updatedReplicas": updated, "availableReplicas": available,
            });
            check(("apps", "Deployment"), &json!({"spec": {"replicas": 2}, "status": status}))
        };
        assert_eq!(deployment(2, 2, 2, 2), Healthy);
        assert_eq!(deployment(2, 2, 2, 1), Progressing("1 of 2 replicas are available".into()));
        for unready in [deployment(1, 2, 2, 2), deployment(2, 2, 1, 2), deployment(2, 3, 2, 2)] {
            assert!(matches!(unready, Progressing(_)));
        }
        let stuck = conditions("Progressing", "False", "ProgressDeadlineExceeded");
        assert!(matches!(check(("apps", "Deployment"), &stuck), Failed(_)));
    }

    #[test]
    fn a_daemon_set_that_no_controller_has_seen_is_not_healthy() {
        assert!(matches!(check(("apps", "DaemonSet"), &json!({"status": {}})), Progressing(_)));
        assert_eq!(check(("apps", "DaemonSet"), &json!({"status": {"observedGeneration": 2}})), Healthy);
    }

    #[test]
    fn a_partition_holds_replicas_back_without_harm() {
        let set = |partition: i64| {
            let spec = json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": partition}}});
            let status = json!({"observedGeneration": 2, "readyReplicas": 3, "updatedReplicas": 1});
            check(("apps", "StatefulSet"), &json!({"spec": spec, "status": status}))
        };
        assert_eq!((set(2), set(1)), (Healthy, Progressing("1 of 2 replicas are updated".into())));
    }

    #[test]
    fn jobs_and_custom_resources_go_by_their_conditions() {
        let (job, custom) = (("batch", "Job"), ("example.com", "Widget"));
        assert!(matches!(check(job, &json!({})), Progressing(_)));
        assert_eq!(check(job, &conditions("Complete", "True", "")), Healthy);
        assert_eq!(check(job, &conditions("Failed", "True", "Limit")), Failed("Limit".into()));
        assert_eq!(check(custom, &json!({})), Healthy);
        assert_eq!(check(custom, &conditions("Ready", "False", "")), Progressing("Ready is False".into()));
        assert_eq!(check(custom, &conditions("Stalled", "True", "Why")), Failed("Why".into()));
    }
}
