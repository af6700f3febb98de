//! `sower restore`.
//!
//! Kubernetes cannot take a deletion back. So the object is let go of, which uninstalls nothing, and made again as it was.

use anyhow::{anyhow, bail, ensure};
use clap::ValueEnum;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams},
};
use serde_json::json;
use sower_deliver::{already_exists, explain, is_outdated};
use sower_proto::{MetaExt, ObjectMeta, names};

use super::{
    hub::HubArgs,
    output::{self, Report},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  sower restore package ingress\n  sower restore seed eu-1 eu-2")]
pub(super) struct Args {
    /// Their kind
    #[arg(ignore_case = true)]
    kind: Kind,
    /// The objects, each deleted and not yet gone
    #[arg(value_name = "NAME", required = true, value_parser = super::parse_name)]
    names: Vec<String>,
    #[command(flatten)]
    format: Report,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
#[value(rename_all = "lower")]
enum Kind {
    Package,
    Seed,
    Registration,
    ModuleTemplate,
    ModuleSet,
}

pub(super) async fn run(args: &Args, hub: &HubArgs) -> anyhow::Result<()> {
    let (client, kind) = (hub.connect().await?, format!("{:?}", args.kind));
    let resource = |group, version, kind| ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    let api = Api::all_with(client.clone(), &resource("sower.dev", "v1alpha1", &kind));
    let secrets = Api::namespaced_with(client, hub.namespace(), &resource("", "v1", "Secret"));
    let (mut lines, mut restored) = (Vec::new(), Vec::new());
    for name in &args.names {
        let found =
            read(&api, name).await?.ok_or_else(|| anyhow!("the hub has no {kind} {name}; apply it again"))?;
        // The same prune may have deleted it, and it would go with its Seed.
        if let Some(secret) = found.data["spec"]["kubeconfig"]["secretName"].as_str()
            && restore(&secrets, "Secret", secret).await?
        {
            lines.push(format!("Secret {}/{secret} is restored", hub.namespace()));
        }
        let was_deleted = restore(&api, &kind, name).await?;
        lines.push(format!(
            "{kind} {name} {}",
            if was_deleted { "is restored" } else { "is not being deleted" }
        ));
        restored.extend(was_deleted.then_some(name));
    }
    output::print(&args.format.either(&lines.join("\n"), &json!({"kind": kind, "restored": restored})))
}

async fn read(api: &Api<DynamicObject>, name: &str) -> anyhow::Result<Option<DynamicObject>> {
    api.get_opt(name).await.map_err(|error| anyhow!("cannot read {name}: {}", explain(&error)))
}

/// Gives whether the object was being deleted.
async fn restore(api: &Api<DynamicObject>, kind: &str, name: &str) -> anyhow::Result<bool> {
    let failed = |error| anyhow!("cannot restore {kind} {name}: {}", explain(&error));
    let (old, mut new) = loop {
        let Some(old) = read(api, name).await?.filter(|it| it.metadata.is_deleting()) else {
            return Ok(false);
        };
        if let Some(other) = old.finalizers().iter().find(|finalizer| *finalizer != names::FINALIZER) {
            bail!("{kind} {name} also waits for the finalizer {other}; take that off first");
        }
        // The server checks the name last, so this shows that it may be made again.
        let new = anew(&old);
        if let Err(error) = api.create(&PostParams { dry_run: true, ..PostParams::default() }, &new).await {
            ensure!(already_exists(&error), failed(error));
        }
        let patch = json!({"metadata": {"resourceVersion": old.resource_version(), "finalizers": null}});
        match api.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await {
            Ok(_) => break (old, new),
            Err(error) if is_outdated(&error) => {}
            Err(error) => return Err(failed(error)),
        }
    };
    // Until it has its status, sower would take another cluster for a Seed's, and a set's first choice for its last.
    let pauses =
        matches!(kind, "Seed" | "ModuleSet") && !names::is_set(&old.metadata, names::PAUSED_ANNOTATION);
    new.annotations_mut().extend(pauses.then(|| (names::PAUSED_ANNOTATION.to_owned(), "true".to_owned())));
    // Flux or Argo CD may have been first.
    if let Err(error) = api.create(&PostParams::default(), &new).await {
        ensure!(
            already_exists(&error),
            "{}; it is gone and its add-ons stay, so apply it again",
            failed(error)
        );
    }
    // What sower has learnt, such as a Seed's cluster and a Package's rejected releases, is only there.
    if let Some(mut status) = old.data["status"].as_object().cloned() {
        status.retain(|field, _| field != "conditions" && field != "observedGeneration");
        let patch = serde_json::from_value(json!([{"op": "add", "path": "/status", "value": status}]))?;
        api.patch_status(name, &PatchParams::default(), &Patch::Json::<()>(patch)).await.map_err(failed)?;
    }
    if pauses {
        let patch = json!({"metadata": {"annotations": {names::PAUSED_ANNOTATION: null}}});
        api.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.map_err(failed)?;
    }
    Ok(true)
}

/// `old` as it was before its deletion, and before any order to remove it.
fn anew(old: &DynamicObject) -> DynamicObject {
    let ObjectMeta { name, labels, mut annotations, finalizers, managed_fields, .. } = old.metadata.clone();
    if let Some(all) = &mut annotations {
        all.retain(|key, _| key != names::ORPHAN_ANNOTATION && key != names::REMOVE_ANNOTATION);
    }
    let metadata =
        ObjectMeta { name, labels, annotations, finalizers, managed_fields, ..ObjectMeta::default() };
    DynamicObject { metadata, ..old.clone() }
}
