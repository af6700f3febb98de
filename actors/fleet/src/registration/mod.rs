//! The actor for a Registration: its status and its finalizer. The seeds do the installing.

use std::{sync::Arc, time::Duration};

use sower_plan::summary;
use sower_proto::{InstallationSpec, Registration, RegistrationStatus};
use sower_runtime::{ActorType, Crash, Next, Pass};

use crate::{Shared, hub::unless_stale};

/// Every Installation's progress wakes this actor. The pause folds a burst of them into one write.
const PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Registrations(pub(crate) Arc<Shared>);

impl ActorType for Registrations {
    const NAME: &str = "registration";
    type State = ();

    async fn reconcile(&self, pass: &Pass, (): &mut ()) -> anyhow::Result<Next> {
        unless_stale(self.pass(pass.key()).await)
    }

    async fn keeps_crashing(&self, crash: &Crash) -> anyhow::Result<()> {
        self.0.hub.report_crash::<Registration>(crash).await
    }
}

impl Registrations {
    async fn pass(&self, name: &str) -> anyhow::Result<Next> {
        let hub = &self.0.hub;
        // First, as no seed installs it before that.
        if let Some(Some(Ok(info))) = hub.view(|index| index.registrations.get(name).cloned()) {
            hub.hold::<Registration>(&info.registration.metadata).await?;
        }
        tokio::time::sleep(PAUSE).await;
        if let Some(unknown) = hub.blind_spot() {
            return hub.report_by_name::<Registration>(name, &unknown).await.map(|()| Next::Idle);
        }
        let summed = hub.view(|index| {
            Some(index.registrations.get(name)?.clone().map(|it| (summary::registration(&it, index), it)))
        });
        match summed.flatten() {
            None => return Ok(Next::Stop),
            Some(Err(unreadable)) => hub.report_by_name::<Registration>(name, &unreadable.verdict()).await?,
            Some(Ok(((verdict, seeds), info))) => {
                let registration = &info.registration;
                if registration.metadata.deletion_timestamp.is_some() && seeds.total == 0 {
                    let is_own =
                        |it: &InstallationSpec| it.extensions.iter().any(|it| it.registration == name);
                    return self
                        .0
                        .release_after_last::<Registration>(&registration.metadata, "", is_own)
                        .await
                        .map(|()| Next::Stop);
                }
                let fields = RegistrationStatus { seeds: Some(seeds), ..RegistrationStatus::default() };
                hub.report(registration, &verdict, &[], fields).await?;
            }
        }
        Ok(Next::Idle)
    }
}
