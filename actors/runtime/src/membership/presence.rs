//! Whether any replica runs, for a program that only looks.

use jiff::{SignedDuration, Timestamp, fmt::rfc2822::DateTimeParser};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Client, Resource, ResourceExt,
    api::{ListParams, ObjectList},
    core::Request,
};

use super::members::KIND;

/// What the Leases of one namespace say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// No replica has ever run there.
    Never,
    /// At least one has a Lease that holds.
    Running,
    /// The last one stopped then.
    Stopped(Timestamp),
}

impl Presence {
    /// By the cluster's clock, as that of the machine which asks may be wrong. `None` if the Leases may not be read.
    pub async fn read(client: &Client, namespace: &str) -> Option<Self> {
        let request = Request::new(Lease::url_path(&(), Some(namespace)))
            .list(&ListParams::default().labels(KIND))
            .ok()?;
        let response =
            client.send(request.map(Into::into)).await.ok().filter(|it| it.status().is_success())?;
        let now = DateTimeParser::new().parse_timestamp(response.headers().get("date")?.as_bytes()).ok()?;
        let leases: ObjectList<Lease> =
            serde_json::from_slice(&response.into_body().collect_bytes().await.ok()?).ok()?;
        Some(Self::of(&leases.items, now))
    }

    fn of(leases: &[Lease], now: Timestamp) -> Self {
        let renewals = leases.iter().filter_map(|lease| {
            let spec = lease.spec.as_ref()?;
            Some((
                spec.renew_time.as_ref()?.0,
                SignedDuration::from_secs(spec.lease_duration_seconds?.into()),
            ))
        });
        if renewals.clone().any(|(renewed, lasts)| now.duration_since(renewed) <= lasts) {
            return Self::Running;
        }
        // A replica that has left in order has deleted its Lease, just after it gave up its shards.
        let written =
            leases.iter().flat_map(ResourceExt::managed_fields).filter_map(|it| Some(it.time.as_ref()?.0));
        let made = leases.iter().filter_map(|it| Some(it.creation_timestamp()?.0));
        written.chain(made).max().map_or(Self::Never, Self::Stopped)
    }
}
