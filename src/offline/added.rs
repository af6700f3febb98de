//! The objects of added sources that files have.

use std::collections::BTreeMap;

use anyhow::anyhow;
use sower_fleet::HubKind;
use sower_plan::Index;
use sower_proto::Reason;

use super::{check_metadata, schema};
use crate::input::objects::Found;

pub(crate) fn is_of(item: &Found, source: &HubKind) -> bool {
    item.kind() == (&*source.resource.group, source.name)
}

/// Each takes the place of the object with its name. With `prune` the others go, and are returned.
pub(crate) fn apply(
    index: &mut Index,
    kinds: &[HubKind],
    found: &[Found],
    prune: bool,
) -> anyhow::Result<Vec<Reason>> {
    let mut pruned = Vec::new();
    let sources: Vec<_> = kinds.iter().filter(|kind| index.added.contains_key(kind.name)).collect();
    for (source, crd) in sources.into_iter().filter_map(|source| Some((source, source.crd?()))) {
        let (schema, api_version, mut seen) =
            (schema::of(&crd), &*source.resource.api_version, BTreeMap::new());
        for item in found.iter().filter(|found| is_of(found, source)) {
            let (name, mut object) = (item.text("/metadata/name"), item.object.clone());
            if let Some(first) = seen.insert(name, item).filter(|found| found.object != object) {
                return Err(anyhow!("{item}: it is also in {}, with other content", first.file));
            }
            if object["apiVersion"] != api_version {
                return Err(anyhow!(item.says(&format!("its apiVersion must be {api_version}"))));
            }
            object["metadata"]["namespace"].take();
            check_metadata(&object)
                .and_then(|()| schema::check_against(&mut object, &schema))
                .and_then(|()| super::store(index, source, &object))
                .map_err(|why| anyhow!(item.says(&why)))?;
        }
        let absent =
            index.added[source.name].keys().filter(|name| prune && !seen.contains_key(name.as_str()));
        for id in absent.map(|name| Reason::new(source.name, name)).collect::<Vec<_>>() {
            source.deletion(&id).store(index);
            pruned.push(id);
        }
    }
    Ok(pruned)
}
