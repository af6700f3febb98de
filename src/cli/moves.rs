//! Finds the objects that consumers have left on a seed.

use std::{fmt::Debug, sync::Arc, time::Duration};

use kube::{Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use sower_plan::{Consumer, Index, OnDemand, StoreExt, summary};
use sower_proto::{
    BackupBucket, BackupEntry, Installation, Reason, Reported, Seed, Shoot,
    condition::{self, APPLIED, Phase},
};

use super::hub::list;

/// An object shows on its new seed a moment before the hub says so.
const LOOKS: usize = 6;

pub(super) struct Left {
    pub(super) object: Arc<Installation>,
    pub(super) consumer: Reason,
    /// The value of the annotation that lets it go.
    pub(super) confirmation: String,
    /// Why deleting it could lose something.
    pub(super) risk: Option<&'static str>,
}

pub(super) async fn left_on(hub: &Client, seed: &Seed, sower_ns: &str) -> anyhow::Result<Vec<Left>> {
    let mut looks = 1;
    loop {
        let index = read(hub, seed, sower_ns).await?;
        let objects = index.installations.on(&seed.name_any()).readable();
        let left: Vec<_> = objects.filter_map(|object| examine(object, &index)).collect();
        let on_their_way = left
            .iter()
            .filter(|it| it.risk.is_some())
            .flat_map(|left| index.installations.of(&left.consumer));
        let phases: Vec<_> =
            on_their_way.map(|installation| summary::installation(installation).phase).collect();
        if looks == LOOKS || !phases.contains(&Phase::Reconciling) {
            return Ok(left);
        }
        looks += 1;
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

fn examine(object: &Arc<Installation>, index: &Index) -> Option<Left> {
    let (confirmation, consumer) = (OnDemand::confirmation(object, index)?, object.spec.consumer.clone()?);
    let (old, new) = (&object.spec.seed_name, index.consumers.get(&consumer)?.as_ref().ok()?.seed.as_ref());
    let has_arrived = index.installations.of(&consumer).any(|installation| {
        let is_applied = condition::find(installation.conditions(), APPLIED)
            .is_some_and(|condition| condition.status == "True");
        installation.spec.seed_name != *old
            && Some(&installation.spec.seed_name) == new
            && installation.spec.name == object.spec.name
            && is_applied
    });
    let mut of_entries = index.consumers.entries(&consumer).flat_map(|entry| index.installations.of(entry));
    let risk = match has_arrived {
        false => Some("no other seed has it"),
        true => of_entries
            .any(|installation| installation.spec.seed_name == *old)
            .then_some("its entries are still there"),
    };
    Some(Left { object: object.clone(), consumer, confirmation, risk })
}

async fn read(hub: &Client, seed: &Seed, sower_ns: &str) -> anyhow::Result<Index> {
    async fn consumers<K>(hub: &Client, index: &mut Index) -> anyhow::Result<()>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Into<Consumer>,
    {
        for consumer in list::<K>(hub, "").await? {
            index.consumers.set(&Reason::of::<K>(consumer.meta()), Some(Ok(Arc::new(consumer.into()))));
        }
        Ok(())
    }
    let mut index = Index::new(sower_ns);
    index.seeds.put(&seed.name_any(), seed.clone());
    for object in list::<Installation>(hub, "spec.consumer.name!=").await? {
        index.installations.set(&object.name_any(), Some(Ok(Arc::new(object))));
    }
    consumers::<Shoot>(hub, &mut index).await?;
    consumers::<BackupBucket>(hub, &mut index).await?;
    consumers::<BackupEntry>(hub, &mut index).await?;
    Ok(index)
}
