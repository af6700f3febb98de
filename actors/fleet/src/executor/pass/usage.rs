//! Whether objects on the seed need an extension or a module.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::ResourceExt;
use sower_deliver::{Failure, ObjectId};
use sower_proto::{ConditionReason, Need, Provided, condition::Verdict, reconciling};

use super::Pass;
use crate::{
    executor::usage_watch::{User, Users},
    protocol::Usage,
};

impl Pass<'_> {
    /// The `Required` condition, if it has one. `crds` are those that it ships.
    /// With `afresh`, it comes from live reads alone.
    pub(super) async fn required(&self, crds: &[String], afresh: bool) -> Result<Option<Verdict>, Failure> {
        let (spec, name) = (&self.installation.spec, self.installation.name_any());
        // An orphan may have been a module.
        let is_going_module = spec.is_unwanted() && (spec.as_module().is_some() || spec.is_blank());
        if !spec.can_be_in_use() || (!is_going_module && spec.provides().next().is_none()) {
            self.executor.usage.keep_following(&name, &[]);
            return Ok(None);
        }
        let Usage { registered, defaults } = &self.order.usage;
        let mut own: Vec<_> =
            defaults.iter().map(|(namespace, name)| self.cluster.manager(namespace, name)).collect();
        own.push(self.cluster.manager(&spec.namespace, &spec.name));
        let holding = |users: &Users, holds: &dyn Fn(&User) -> bool| {
            let others =
                users.iter().filter(|(_, user)| user.appliers.iter().all(|applier| !own.contains(applier)));
            others
                .filter(|(_, user)| holds(user))
                .map(|(id, user)| (id.clone(), user.is_owned))
                .collect::<Vec<_>>()
        };
        let (mut holders, mut kinds) = (BTreeMap::new(), Vec::new());
        for provided in spec.provides() {
            for kind in self.cluster.kinds_of(provided, afresh && kinds.is_empty()).await? {
                let read = |users: &Users| holding(users, &|user| is_of(user, provided, registered));
                holders.extend(self.executor.usage.count(&name, &kind, afresh, read).await?);
                kinds.push(kind);
            }
        }
        if is_going_module {
            // A purge deletes nothing, so what nobody is deleting could hold the module for good.
            let is_purged = spec
                .module
                .as_ref()
                .and_then(|it| it.purge.as_ref())
                .is_some_and(|purge| purge.at.0 <= Timestamp::now());
            for kind in self.cluster.kinds_defined_by(crds).await? {
                let read = |users: &Users| holding(users, &|user| user.is_deleting || !is_purged);
                holders.extend(self.executor.usage.count(&name, &kind, afresh, read).await?);
                kinds.push(kind);
            }
        }
        self.executor.usage.keep_following(&name, &kinds);
        Ok(Some(verdict(&holders, is_going_module)))
    }
}

/// An object that is not known to be of another type counts, unless its kind was only guessed from its name.
fn is_of(user: &User, provided: &Provided, registered: &[Need]) -> bool {
    let has_type = |need: &Need| need.kind == provided.need.kind && user.type_ == Some(need.type_name());
    let is_another = user.is_labelled || registered.iter().any(has_type);
    has_type(&provided.need) || (provided.api_version.is_some() && !is_another)
}

/// Each of `holders` comes with whether it has an owner.
fn verdict(holders: &BTreeMap<ObjectId, bool>, is_module: bool) -> Verdict {
    let mut all: Vec<_> = holders.iter().collect();
    all.sort_by_key(|(_, is_owned)| **is_owned);
    let reason = if is_module && all.iter().all(|(_, is_owned)| **is_owned) {
        ConditionReason::InUseByOwnedObjects
    } else {
        ConditionReason::InUse
    };
    let named: Vec<_> = all.iter().take(3).map(|(id, _)| id.to_string()).collect();
    match (all.len(), named.join(", ")) {
        (0, _) => reconciling!(Unused, "no object on the seed needs it"),
        (1, only) => Verdict::ready(reason, format!("{only} needs it")),
        (2 | 3, named) => Verdict::ready(reason, format!("{named} need it")),
        (count, named) => Verdict::ready(reason, format!("{named} and {} more need it", count - 3)),
    }
}
