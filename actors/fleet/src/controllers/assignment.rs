//! The actor for an Assignment: its Strategies, its status and its finalizer. The seeds do the installing.

use std::{sync::Arc, time::Duration};

use sower_plan::{Entry, EntryExt, Index, placing, summary};
use sower_proto::{Assignment, MetaExt, Strategy, StrategyType, condition::APPLIED, reconciling};
use sower_runtime::{ActorType, Crash, Next, Pass};

use crate::hub::{Hub, Requeue, or_requeue, refusal};

pub(crate) struct Assignments {
    pub(crate) hub: Arc<Hub>,
}

impl ActorType for Assignments {
    const NAME: &str = "assignment";
    /// Every Installation's progress wakes it.
    const DEBOUNCE: Duration = Duration::from_millis(250);
    type State = ();

    async fn reconcile(&self, pass: &Pass, (): &mut ()) -> anyhow::Result<Next> {
        or_requeue(self.pass(pass.key()).await)
    }

    async fn keeps_crashing(&self, crash: &Crash) -> anyhow::Result<()> {
        self.hub.report_crash::<Assignment>(crash).await
    }
}

/// The Strategy of `type_` under the name that the Assignment `key` gives it, if there is one.
fn strategy(key: &str, type_: StrategyType, index: &Index) -> Option<Entry<Strategy>> {
    index.strategies.get(&type_.name(key)).cloned()
}

impl Assignments {
    async fn pass(&self, key: &str) -> anyhow::Result<Next> {
        let hub = &self.hub;
        let read = || hub.view(|index| index.assignments.get(key).cloned());
        let kept = match read() {
            None => return Ok(Next::Idle),
            Some(Some(Ok(assignment))) if !assignment.metadata.is_deleting() => {
                hub.add_finalizer::<Assignment>(&assignment.metadata).await?;
                self.keep_strategies(key, &assignment).await
            }
            Some(Some(Err(unreadable))) if !unreadable.metadata.is_deleting() => {
                return hub
                    .report_by_key::<Assignment>(key, &unreadable.verdict())
                    .await
                    .map(|()| Next::Idle);
            }
            Some(going) => return self.finalize(key, going.as_ref()).await.map(|()| Next::Stop),
        };

        if let Some(Some(Ok(assignment))) =
            read().filter(|entry| entry.iter().all(|entry| !entry.metadata().is_deleting()))
            && let Some((overall, applied, fields)) =
                hub.aggregates().await.map(|fleet| summary::assignment(&assignment, &fleet))
        {
            hub.report(&*assignment, &refusal(&kept).unwrap_or(overall), &[(APPLIED, &applied)], fields)
                .await?;
        }
        kept.map(|()| Next::Idle)
    }

    async fn keep_strategies(&self, key: &str, assignment: &Assignment) -> anyhow::Result<()> {
        let hub = &self.hub;
        for type_ in StrategyType::all() {
            let wanted = placing::new_strategy(assignment, type_);
            let is_listed = assignment.spec.strategies.contains(&type_);
            match hub.view(|index| strategy(key, type_, index)).ok_or(Requeue::NotSynced)? {
                None if is_listed => hub.create(&wanted).await?,
                Some(Ok(present)) if !present.metadata.is_deleting() => {
                    let Some(owner) = placing::owner(&present.metadata) else { continue };
                    if !is_listed {
                        hub.delete::<Strategy>(&present.metadata).await?;
                    } else if present.spec != wanted.spec
                        || assignment.metadata.uid.as_ref() != Some(&owner.uid)
                    {
                        let mut mended = Strategy { spec: wanted.spec, ..(*present).clone() };
                        mended.metadata.owner_references = wanted.metadata.owner_references;
                        hub.replace(&mended).await?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Deletes the Strategies of an Assignment that is going or gone, and lets go after the last.
    async fn finalize(&self, key: &str, assignment: Option<&Entry<Assignment>>) -> anyhow::Result<()> {
        let hub = &self.hub;
        let left = hub.view(|index| {
            StrategyType::all()
                .into_iter()
                .filter_map(|other| strategy(key, other, index))
                .collect::<Vec<_>>()
        });
        let left: Vec<_> = left
            .ok_or(Requeue::NotSynced)?
            .into_iter()
            .filter(|entry| placing::owner(entry.metadata()).is_some())
            .collect();
        if assignment.is_none() && !left.is_empty() {
            let (namespace, name) = key.split_once('/').unwrap_or_default();
            if !hub
                .list::<Assignment>(&format!("metadata.namespace={namespace},metadata.name={name}"))
                .await?
                .is_empty()
            {
                return Err(Requeue::Conflict.into());
            }
        }
        for strategy in left.iter().map(EntryExt::metadata).filter(|it| !it.is_deleting()) {
            hub.delete::<Strategy>(strategy).await?;
        }
        match (assignment, left.first().and_then(|entry| entry.metadata().name.as_ref())) {
            (None, _) => Ok(()),
            (Some(assignment), None) => hub.remove_finalizer::<Assignment>(assignment.metadata()).await,
            (Some(_), Some(name)) => {
                let waits = reconciling!(InUse, "the deletion waits for Strategy {name}");
                hub.report_by_key::<Assignment>(key, &waits).await
            }
        }
    }
}
