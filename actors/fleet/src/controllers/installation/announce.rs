//! The event for an extension that has become healthy, for the first time or after a change. There is one for all of its
//! consumers on the seed, whose actors the Installation's status wakes.
//!
//! That status holds the hashes that have been announced, and is written after the event. The event has a name of its own
//! making, so a crash between the two neither loses it nor repeats it.

use std::collections::BTreeMap;

use sower_plan::OnDemand;
use sower_proto::{Installation, ready};

use crate::hub::{Hub, Requeue};

/// So many consumers are named.
const NAMED: usize = 3;

/// Records the event if one is due, and brings `announced` up to date.
pub(super) async fn announce(
    hub: &Hub,
    Installation { metadata, spec, .. }: &Installation,
    announced: &mut BTreeMap<String, String>,
) -> anyhow::Result<()> {
    let mut hashes = announced.clone();
    hashes.retain(|name, _| spec.extensions.iter().any(|extension| extension.registration == *name));
    let wanted = spec.extensions.iter().filter(|extension| spec.is_for(&extension.registration));
    let changed = wanted.filter(|extension| {
        hashes.insert(extension.registration.clone(), extension.hash.clone()).as_ref()
            != Some(&extension.hash)
    });
    let changed: Vec<_> = changed.map(|extension| &*extension.registration).collect();
    if !changed.is_empty() {
        let consumers = hub.view(|index| {
            let all = OnDemand::dependents(index.seed(&spec.seed_name)?, &changed, index);
            Some((all.len(), all.iter().take(NAMED).map(|(id, _)| id.to_string()).collect::<Vec<_>>()))
        });
        let (count, first) = consumers.flatten().ok_or(Requeue::NotSynced)?;
        if count > 0 {
            let more = if count > NAMED { format!(" and {} more", count - NAMED) } else { String::new() };
            let (name, first) = (&spec.name, first.join(", "));
            let event = ready!(
                ExtensionUpdated,
                "the extension {name} is healthy, and new or changed; it serves {first}{more}"
            );
            hub.emit_event_once::<Installation>(metadata, &metadata.generation, &event).await?;
        }
    }
    *announced = hashes;
    Ok(())
}
