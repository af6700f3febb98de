//! What Discoveries and DemandRules would come to: from the hub's objects if they are new or changed, and from the files'.

use kube::{
    Api, Client,
    api::{DynamicObject, ListParams},
};
use serde_json::{Value, json};
use sower_deliver::{Failure, lasting_kind};
use sower_plan::{StoreExt, discovery::Listed};
use sower_proto::{DiscoverySpec, Where};
use sower_runtime::list_each;

use super::DryRun;
use crate::offline::foreign::Foreign;

impl DryRun<'_> {
    pub(super) async fn add_foreign(&mut self, foreign: &Foreign, default: &str) {
        let before = self.mirror.view(|hub| hub.index.clone());
        for (name, discovery) in self.index.discoveries.clone().readable_by_key() {
            let is_same = before.discoveries.read(name).is_some_and(|it| it.spec == discovery.spec);
            let live =
                if is_same { Ok(Vec::new()) } else { clusters(self.mirror.client(), &discovery.spec).await };
            let live = live.unwrap_or_else(|why| {
                self.remarks
                    .notes
                    .push(format!("the hub's clusters of Discovery {name} are left out: {why}"));
                Vec::new()
            });
            self.remarks.add(name, foreign.discover(&mut self.index, discovery, &live, default));
        }
        for (name, rule) in self.index.rules.all.clone().readable_by_key() {
            if before.rules.all.read(name).is_some_and(|it| it.digest == rule.digest) {
                continue;
            }
            if rule.reads(Where::Hub) {
                self.index.rules.askers.insert(name.clone(), self.mirror.askers(rule).await);
            } else if rule.reads(Where::Seeds) {
                self.remarks.notes.push(format!(
                    "the seeds' objects are read under DemandRule {name} once it is applied, and count as asking for what they do now"
                ));
            }
        }
        self.remarks.notes.extend(foreign.ask(&mut self.index, false));
    }
}

async fn clusters(hub: &Client, discovery: &DiscoverySpec) -> Result<Vec<Value>, Failure> {
    let Listed { group, versions, kind, labels, .. } = Listed::by(discovery.from);
    let (resource, mut all) = (lasting_kind(hub, group, versions, kind).await?, Vec::new());
    for namespace in discovery.namespaces.iter().collect::<std::collections::BTreeSet<_>>() {
        let api = Api::<DynamicObject>::namespaced_with(hub.clone(), namespace, &resource);
        let listed =
            list_each(&api, ListParams::default().labels(labels), |object| all.push(json!(object))).await;
        listed
            .map_err(|error| Failure::request(&format!("list {} in {namespace}", resource.plural), &error))?;
    }
    Ok(all)
}
