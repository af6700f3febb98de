//! Confirms what a seed has from a hub that was lost, and gives back what was ejected.

use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use sower_proto::{Installation, Orphan, Seed, names};

use super::hub;

/// What was done, as text and as JSON.
pub(super) type Done = (Vec<String>, Vec<Value>);

pub(super) struct Recovery<'a> {
    pub(super) client: &'a Client,
    pub(super) seed: &'a Seed,
    pub(super) dry_run: bool,
}

impl Recovery<'_> {
    async fn installations(&self) -> anyhow::Result<Vec<Installation>> {
        hub::installations_for(self.client, &self.seed.name_any()).await
    }

    fn says(&self, place: &str, fate: &str) -> String {
        format!(
            "{place} on Seed {} {fate}{}",
            self.seed.name_any(),
            if self.dry_run { " (dry run)" } else { "" }
        )
    }

    /// Lets `installation` go on under its record. The token ties that to the record that was reported.
    async fn release(&self, installation: &Installation, fate: &str, done: &mut Done) -> anyhow::Result<()> {
        let token = installation.last_standstill().map(|it| &it.token);
        if !self.dry_run {
            let annotations = json!({names::CONFIRMED_ANNOTATION: token, names::EJECT_ANNOTATION: null});
            hub::annotate_all(&Api::all(self.client.clone()), installation, annotations).await?;
        }
        let spec = &installation.spec;
        done.0.push(self.says(&spec.place(), fate));
        done.1.push(
            json!({"installation": installation.name_any(), "namespace": spec.namespace, "name": spec.name}),
        );
        Ok(())
    }

    /// Has the hub's state win where it is behind a record, for the add-ons that are wanted or for those that are not.
    pub(super) async fn behind(&self, are_wanted: bool) -> anyhow::Result<Done> {
        let (mut done, mut all) = (Done::default(), self.installations().await?);
        all.retain(|installation| installation.spec.is_unwanted() != are_wanted);
        for it in
            all.iter().filter(|installation| installation.standstill().is_some() && !installation.is_let_go())
        {
            let fate = match it.spec.release.as_ref().map(|it| &*it.revision) {
                _ if it.spec.is_unwanted() => "is uninstalled, as nothing wants it".to_owned(),
                None | Some("") => "gets the hub's spec, which may be older".to_owned(),
                Some(revision) => format!("gets the hub's release, of {revision}, which may be older"),
            };
            self.release(it, &fate, &mut done).await?;
        }
        Ok(done)
    }

    /// Has the orphans uninstalled, or with `keep` left in place.
    pub(super) async fn orphans(&self, keep: bool) -> anyhow::Result<Done> {
        let all = self
            .seed
            .status
            .as_ref()
            .map(|it| &*it.orphans)
            .filter(|_| !self.seed.is_ejected())
            .unwrap_or_default();
        let stays = |orphan: &Orphan| keep || orphan.stays;
        if !all.is_empty() && !self.dry_run {
            let tokens = |staying| {
                let own: Vec<_> =
                    all.iter().filter(|orphan| stays(orphan) == staying).map(|it| &*it.token).collect();
                (!own.is_empty()).then(|| own.join(","))
            };
            let annotations = json!({names::KEEP_ORPHANS_ANNOTATION: tokens(true), names::REMOVE_ORPHANS_ANNOTATION: tokens(false)});
            hub::annotate_all(&Api::all(self.client.clone()), self.seed, annotations).await?;
        }
        let each = all.iter().map(|orphan| {
            let fate = match (keep, orphan.stays) {
                (true, _) => "is an orphan, and stays",
                (false, true) => {
                    "is an orphan, and stays: it is a tenant's object or a default resource, or one needs it"
                }
                (false, false) => "is an orphan, and is uninstalled once every source can say what it wants",
            };
            (
                self.says(&format!("{}/{}", orphan.namespace, orphan.name), fate),
                json!({"namespace": orphan.namespace, "name": orphan.name, "stays": stays(orphan)}),
            )
        });
        Ok(each.unzip())
    }

    /// Gives back the ejected add-ons that are `named`, or else all of them.
    pub(super) async fn take_back(&self, named: &[String]) -> anyhow::Result<Done> {
        let (mut done, mut ejected) = (Done::default(), self.installations().await?);
        ejected.retain(Installation::is_let_go);
        if let Some(unknown) =
            named.iter().find(|name| !ejected.iter().any(|installation| hub::is_called(installation, name)))
        {
            anyhow::bail!("Seed {} has no ejected add-on {unknown}", self.seed.name_any());
        }
        for it in ejected.iter().filter(|installation| {
            named.is_empty() || named.iter().any(|name| hub::is_called(installation, name))
        }) {
            self.release(it, "is taken back, and gets the hub's release", &mut done).await?;
        }
        if named.is_empty() && self.seed.is_ejected() {
            if !self.dry_run {
                hub::annotate(&Api::all(self.client.clone()), self.seed, names::EJECT_ANNOTATION, None)
                    .await?;
            }
            done.0.push(self.says("What is newly wanted", "is installed again"));
        }
        Ok(done)
    }
}
