//! What the page asks for. These routes serve that page alone, and are no interface for programs.

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    extract::{Query, State},
    http::StatusCode,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::{Api, api::ListParams};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use sower_deliver::{explain, off_thread};
use sower_fleet::Mirror;
use sower_plan::{
    history::{Subject, timeline},
    why,
};
use sower_proto::{InquirySpec, Reported, TreeInquiry};

use super::{cells::Cells, grid};
use crate::inquiry;

/// So long a request waits for a change. It is also how soon the page learns that the hub is away.
const LONGEST: Duration = Duration::from_secs(5);
/// The most add-ons in one answer, and the most events of each.
const MOST: usize = 20;
const LONGEST_HISTORY: usize = 200;

pub(crate) struct Dashboard {
    mirror: Mirror,
    cells: Mutex<Cells>,
    trace_url: Option<String>,
    /// Versions count from here, so that a page notices a restart.
    first: u64,
}

impl Dashboard {
    pub(crate) fn new(mirror: Mirror, trace_url: Option<String>) -> Self {
        Self {
            mirror,
            cells: Mutex::default(),
            trace_url,
            first: Timestamp::now().as_microsecond().unsigned_abs(),
        }
    }

    /// Until all Installations have been read it has no cells, and says how many have.
    fn fleet(&self) -> Value {
        let (cells, is_complete) = (&mut *self.cells.lock(), self.mirror.is_complete());
        if is_complete {
            cells.follow(&self.mirror);
        }
        self.mirror.view(|index| {
            let mut fleet = grid::fleet(index, cells);
            fleet["readSoFar"] = json!((!is_complete).then(|| index.installations.count()));
            fleet
        })
    }

    /// What is missing would otherwise pass for absent.
    fn check_complete(&self) -> Result<(), (StatusCode, String)> {
        let why = "The Installations are still being read. `sower why` reads only those of one seed.";
        self.mirror
            .is_complete()
            .then_some(())
            .ok_or_else(|| (StatusCode::SERVICE_UNAVAILABLE, why.to_owned()))
    }

    fn link_to(&self, trace_id: Option<&str>) -> Option<String> {
        let id = trace_id.filter(|id| id.chars().all(|it| it.is_ascii_hexdigit()))?;
        Some(self.trace_url.as_ref()?.replace("{traceId}", id))
    }
}

type Shared = State<Arc<Dashboard>>;
type Answer = Result<Json<Value>, (StatusCode, String)>;

#[derive(Deserialize)]
pub(super) struct Since {
    after: Option<u64>,
}

/// The fleet, as soon as its version is other than `after`. If it stays that, only whether the hub answers.
pub(super) async fn fleet(State(it): Shared, Query(Since { after }): Query<Since>) -> Json<Value> {
    let mut changes = it.mirror.version();
    let _ = tokio::time::timeout(LONGEST, changes.wait_for(|now| Some(it.first + now) != after)).await;
    let version = it.first + *changes.borrow();
    let (is_current, stopped) = (it.mirror.is_current(), it.mirror.stopped_since().await);
    let mut answer =
        json!({"version": version, "isCurrent": is_current, "stoppedSince": stopped, "fleet": null});
    if Some(version) != after || !it.mirror.is_complete() {
        answer["fleet"] = off_thread(move || it.fleet()).await;
    }
    Json(answer)
}

#[derive(Deserialize)]
pub(super) struct Cell {
    seed: String,
    package: Option<String>,
}

/// The explanations of one cell, with conditions and events. Without a package, those of the Seed.
pub(super) async fn why(State(it): Shared, Query(Cell { seed: name, package }): Query<Cell>) -> Answer {
    let seed = it.mirror.view(|index| index.seed(&name).cloned());
    let seed =
        seed.ok_or_else(|| (StatusCode::NOT_FOUND, format!("The hub has no Seed {name} that can be read.")))?;
    let Some(package) = package else {
        let events = events(&it, seed.metadata.uid.as_deref()).await;
        return Ok(Json(
            json!({"labels": seed.metadata.labels, "conditions": seed.conditions(), "events": events, "explanations": []}),
        ));
    };
    it.check_complete()?;
    let mut explanations =
        it.mirror.view(|index| why::explanations(&seed, index, &index.plans, Timestamp::now()));
    explanations.retain(|explanation| explanation.package == package);
    if let Some(since) = it.mirror.stopped_since().await {
        for explanation in &mut explanations {
            explanation.doubt(since);
        }
    }
    explanations.sort_by_key(|explanation| {
        !matches!(explanation.conclusion.state, why::State::Stalled | why::State::Waiting)
    });
    let each = explanations.iter().take(MOST).map(async |explanation| {
        let present =
            it.mirror.view(|index| index.installations.get(explanation.installation.as_ref()?).cloned());
        let mut told = json!(explanation);
        told["conditions"] = json!(present.as_ref().map(|it| it.conditions()).unwrap_or_default());
        told["events"] = events(&it, present.as_ref().and_then(|it| it.metadata.uid.as_deref())).await;
        told["traceUrl"] = json!(it.link_to(explanation.trace_id.as_deref()));
        told
    });
    Ok(Json(
        json!({"explanations": futures::future::join_all(each).await, "more": explanations.len().saturating_sub(MOST)}),
    ))
}

#[derive(Deserialize)]
pub(super) struct Whose {
    seed: Option<String>,
    package: Option<String>,
}

/// The releases and orders of a Package, a Seed or both. With neither, those of all Packages.
pub(super) async fn history(State(it): Shared, Query(Whose { seed, package }): Query<Whose>) -> Answer {
    if seed.is_some() {
        it.check_complete()?;
    }
    let mut events = it.mirror.view(|index| match (seed.as_deref(), package.as_deref()) {
        (None, None) => index
            .packages
            .keys()
            .flat_map(|name| timeline(Subject { package: Some(name), seed: None }, index))
            .collect(),
        (seed, package) => timeline(Subject { package, seed }, index),
    });
    events.sort_by_key(|event| std::cmp::Reverse(event.at.as_second()));
    let each = events.iter().take(LONGEST_HISTORY).map(|event| {
        let mut told = json!(event);
        told["traceUrl"] = json!(it.link_to(event.trace_id.as_deref()));
        told
    });
    Ok(Json(each.collect()))
}

/// The newest first, or why they cannot be read.
async fn events(it: &Dashboard, uid: Option<&str>) -> Value {
    let Some(uid) = uid else { return json!([]) };
    let about = ListParams::default().fields(&format!("involvedObject.uid={uid}"));
    let mut all = match sower_runtime::list_all(
        &Api::<Event>::namespaced(it.mirror.client().clone(), "default"),
        about,
    )
    .await
    {
        Ok(listed) => listed,
        Err(error) => return format!("Events cannot be read: {}", explain(&error)).into(),
    };
    let time = |event: &Event| {
        event.event_time.as_ref().map(|it| it.0).or(event.last_timestamp.as_ref().map(|it| it.0))
    };
    all.sort_by_key(|event| std::cmp::Reverse(time(event)));
    all.iter()
        .take(MOST)
        .map(|event| json!({"time": time(event), "type": event.type_, "reason": event.reason, "message": event.message}))
        .collect()
}

#[derive(Deserialize)]
pub(super) struct Key {
    #[serde(default)]
    key: String,
}

pub(super) async fn actors(State(it): Shared, Query(Key { key }): Query<Key>) -> Answer {
    let spec = InquirySpec { tree: Some(TreeInquiry { key, limit: 50 }), ..InquirySpec::default() };
    let namespace = it.mirror.view(|index| index.namespace.clone());
    let answers = inquiry::ask(it.mirror.client().clone(), &namespace, spec, Duration::from_secs(15)).await;
    Ok(Json(
        json!({"replicas": answers.map_err(|why| (StatusCode::BAD_GATEWAY, format!("{why:#}")))?.replicas}),
    ))
}
