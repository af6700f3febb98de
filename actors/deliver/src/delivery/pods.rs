//! Adds the reasons of pods to what is said of their workloads.

use kube::api::DynamicObject;

use super::{Delivery, Watches};
use crate::{Failure, inventory_entry::Entry, pods};

impl<W: Watches> Delivery<'_, W> {
    /// The live object of `entry`, with all that a watch leaves out.
    pub(super) async fn read_whole(&self, entry: &Entry) -> Result<Option<DynamicObject>, Failure> {
        let kind = self.served(&entry.id, &entry.version).await?;
        self.remote(&kind, &entry.id).get().await
    }

    /// What is wrong with the pods of `entry`. It only explains, so a failed read is no failure of the pass.
    pub(super) async fn pod_reason(&self, entry: &Entry) -> Option<String> {
        let live = self.read_whole(entry).await.ok()??;
        pods::reason(self.cluster.client(), &entry.id.kind, &live, self.options.secret_values).await
    }
}
