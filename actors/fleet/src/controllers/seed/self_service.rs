//! Self-service: the copy of a ModuleSet, and a catalog of its templates, in the seed's sower namespace.
//!
//! The seed owns the copy's channel and modules, and nothing else of either is ever read.

use jiff::Timestamp;
use kube::ResourceExt;
use sower_deliver::Failure;
use sower_plan::{Modules, summary};
use sower_proto::{
    Install, ModuleSet, ModuleSetStatus, ModuleTemplate, ModuleTemplateSpec, Reported, Seed,
    condition::{self, Verdict},
    digest,
    names::COPY_LABEL,
};

use super::context::Context;
use crate::{executor::shown, protocol::Execute};

/// What is known to be on the seed.
#[derive(Default)]
pub(super) struct SelfServiceSync {
    /// Whether there is known to be nothing.
    is_closed: bool,
    copy: Option<ModuleSet>,
    /// The digest of the catalog.
    catalog: Option<String>,
}

impl SelfServiceSync {
    /// Something on the seed may have changed.
    pub(super) fn forget(&mut self) {
        (self.copy, self.catalog) = (None, None);
    }

    /// Saves the copy's choice on the hub, and puts the rest right on the seed. Unless `may_close`, the
    /// hub may only have forgotten the set, and the copy has the only account of the choice.
    pub(super) async fn keep(
        &mut self,
        ctx: &Context,
        executor: &dyn Execute,
        seed: &Seed,
        may_close: bool,
    ) -> anyhow::Result<()> {
        let (hub, name) = (&ctx.hub, seed.name_any());
        let found = hub.view(|index| {
            let is_unclear = index
                .sets
                .on(&name)
                .any(|(_, set)| set.as_ref().map_or(true, |set| summary::paused(&set.metadata).is_some()));
            let serving = index.sets.serving(&name);
            // A deleted set keeps its copy until its modules have gone, as a renamed Seed's set may take the choice up.
            let is_going = serving.is_none() && index.sets.on(&name).next().is_some();
            let set = serving.filter(|set| set.spec.self_service);
            (!is_unclear && !is_going).then(|| {
                set.map(|set| {
                    (set.clone(), Modules::catalog(set, index).into_iter().map(listing).collect::<Vec<_>>())
                })
            })
        });
        let (set, catalog) = match found.flatten() {
            Some(None) if may_close => {
                // The set may have gone with its CRD.
                if self.catalog.is_some() || self.copy.is_some() {
                    ctx.live.crds.confirm().await?;
                }
                return Ok(self.close(executor).await?);
            }
            None | Some(None) => return Ok(()),
            Some(Some(open)) => open,
        };
        let of_catalog = digest(&catalog);
        self.is_closed = false;
        let known = self.copy.take().filter(|copy| {
            copy.spec == shown(&set, copy) && copy.labels().get(COPY_LABEL) == set.metadata.uid.as_ref()
        });
        let mut copy = match known {
            Some(copy) => copy,
            None => executor.keep_set_copy(set.clone()).await?,
        };
        if set.choice() != Some(&copy.spec.choice) {
            hub.set_status_field::<ModuleSet>(&set.metadata, "choice", &copy.spec.choice).await?;
        }
        if self.catalog.as_ref() != Some(&of_catalog) {
            executor.stock_catalog(catalog).await?;
            self.catalog = Some(of_catalog);
        }
        let current = hub.view(|index| {
            let set = index.sets.serving(&name).filter(|set| set.choice() == Some(&copy.spec.choice))?;
            Some(summary::set(set, index, &index.plans))
        });
        if let Some((verdict, status)) = current.flatten() {
            copy = show(executor, copy, &verdict, status).await?;
        }
        self.copy = Some(copy);
        Ok(())
    }

    /// Removes the copy and the catalog, if there are any.
    pub(super) async fn close(&mut self, executor: &dyn Execute) -> Result<(), Failure> {
        if !self.is_closed {
            executor.close_self_service().await?;
            *self = Self { is_closed: true, ..Self::default() };
        }
        Ok(())
    }
}

/// Gives `copy` the status of its set.
async fn show(
    executor: &dyn Execute,
    mut copy: ModuleSet,
    verdict: &Verdict,
    status: ModuleSetStatus,
) -> Result<ModuleSet, Failure> {
    let (mut status, generation) = (ModuleSetStatus { choice: None, ..status }, copy.metadata.generation);
    let conditions = condition::conditions(verdict, &[], copy.conditions(), generation, Timestamp::now());
    ModuleSet::observe(&mut status, generation, conditions);
    if copy.status.as_ref() == Some(&status) {
        return Ok(copy);
    }
    copy.status = Some(status);
    executor.write_set_status(copy.into()).await
}

/// A template as a seed may see it. The values of its install are the platform's own.
fn listing(template: &ModuleTemplate) -> ModuleTemplate {
    let install = Install { package: template.spec.install.package.clone(), ..Install::default() };
    let mut listing =
        ModuleTemplate::new(&template.name_any(), ModuleTemplateSpec { install, ..template.spec.clone() });
    listing.labels_mut().insert(COPY_LABEL.to_owned(), template.uid().unwrap_or_default());
    listing
}
