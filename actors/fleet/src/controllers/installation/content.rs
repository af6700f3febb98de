//! Reads what a release is rendered from.

use std::sync::Arc;

use kube::Api;
use sower_deliver::{Failure, chunks};
use sower_proto::{PackageRevision, Release, reconciling, stalled};

use super::Deliveries;
use crate::{controllers::package::values, protocol::Content};

pub(super) async fn read(ctx: &Deliveries, release: &Release) -> Result<Content, Failure> {
    let revision = async {
        let own = stored_revision(ctx, &release.revision).await?.spec.only_for(release);
        let own = own.ok_or_else(|| {
            Failure(stalled!(InvalidPackage, "its revision lacks the source that it names"))
        })?;
        let secrets = Api::namespaced(ctx.hub.client.clone(), &ctx.hub.namespace);
        Ok(Box::pin(chunks::load(&secrets, &own, release)).await?.unwrap_or(own))
    };
    let (revision, secret_values) = futures::try_join!(revision, values::read(&ctx.hub, release))?;
    Ok(Content { revision: revision.into(), secret_values })
}

async fn stored_revision(ctx: &Deliveries, name: &str) -> Result<Arc<PackageRevision>, Failure> {
    Err(Failure(match ctx.hub.revision(name).await {
        Ok(Some(Ok(revision))) => return Ok(revision),
        Ok(Some(Err(unreadable))) => unreadable.verdict().about(&format!("PackageRevision {name}")),
        Ok(None) => stalled!(RevisionMissing, "there is no PackageRevision {name}; apply its Package"),
        Err(error) => reconciling!(RequestFailed, "{error:#}"),
    }))
}
