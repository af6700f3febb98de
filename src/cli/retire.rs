//! `sower seed remove`.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::{anyhow, bail};
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, Preconditions},
};
use serde_json::json;
use sower_deliver::explain;
use sower_plan::rename;
use sower_proto::{DeletionPolicy, Installation, Package, RemovalPolicy, Reported, Seed, Time, agent, names};
use sower_runtime::list_all;

use super::{
    HubArgs, hub,
    output::{self, Report},
};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The Seed's name
    #[arg(value_parser = super::parse_name, add = super::complete::seeds())]
    name: String,
    /// Leave the add-ons on the cluster. This needs no connection, and also ends a removal that is stuck
    #[arg(long)]
    orphan: bool,
    /// Print what would be deleted, and delete nothing
    #[arg(long)]
    dry_run: bool,
    /// How long to wait; the removal goes on afterwards
    #[arg(long, default_value = "5m", value_name = "TIME", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    format: Report,
}

pub(super) async fn run(args: &Args, hub: &HubArgs) -> anyhow::Result<()> {
    let (client, name) = (hub.connect().await?, &args.name);
    let seeds = Api::all(client.clone());
    let secrets = Api::<Secret>::namespaced(client.clone(), hub.namespace());
    let seed = hub::seed(&seeds, name).await?;
    let failed = |error| anyhow!("cannot remove Seed {name}: {}", explain(&error));
    let secret = own_secret(&seeds, &secrets, &seed).await.map_err(failed)?;
    let add_ons = add_ons(&client, &seed).await?;
    let by_policy = seed.spec.deletion_policy == DeletionPolicy::Orphan
        || names::is_set(&seed.metadata, names::ORPHAN_ANNOTATION);
    let (others, mut deleted) = (hub::list::<Seed>(&client, "").await?, seed.clone());
    deleted.metadata.deletion_timestamp = Some(Time(jiff::Timestamp::now()));
    let is_renamed =
        rename::successor(&deleted, others.iter().filter(|seed| seed.name_any() != *name)).is_some();
    let orphan = args.orphan || by_policy || is_renamed;

    if !args.dry_run {
        if args.orphan {
            hub::annotate(&seeds, &seed, names::ORPHAN_ANNOTATION, "true").await?;
        }
        let same = |uid| DeleteParams::default().preconditions(Preconditions { uid, resource_version: None });
        match seeds.delete(name, &same(seed.uid())).await {
            // The annotation alone can finish a deletion that was waiting.
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            deleted => drop(deleted.map_err(failed)?),
        }
        // After the delete, so that a command which is cut short confirms no later one.
        let confirmation =
            json!({"metadata": {"uid": seed.uid(), "annotations": {names::REMOVE_ANNOTATION: seed.uid()}}});
        match seeds.patch_metadata(name, &PatchParams::default(), &Patch::Merge(confirmation)).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            patched => drop(patched.map_err(failed)?),
        }
        await_removal(&seeds, &seed, args.timeout).await?;
        if let Some(secret) = &secret {
            match secrets.delete(&secret.name_any(), &same(secret.uid())).await {
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                deleted => drop(deleted.map_err(failed)?),
            }
        }
    }
    let deleted = if args.dry_run { "would be deleted" } else { "deleted" };
    let fate = |stays: Option<&str>| match (args.dry_run, stays) {
        (true, Some(why)) => format!("would stay on the cluster{why}"),
        (true, None) => "would be uninstalled".to_owned(),
        (false, Some(why)) => format!("left on the cluster{why}"),
        (false, None) => "uninstalled".to_owned(),
    };
    let add_ons: Vec<_> =
        add_ons.into_iter().map(|(place, stays)| (place, orphan.then_some("").or(stays))).collect();
    let places = |is_so: fn(bool) -> bool| {
        add_ons.iter().filter(|it| is_so(it.1.is_some())).map(|it| &it.0).collect::<Vec<_>>()
    };
    let secret = secret.map(|secret| secret.name_any());
    let mut lines = vec![format!("Seed {name} {deleted}")];
    lines.extend(secret.iter().map(|secret| format!("Secret {}/{secret} {deleted}", hub.namespace())));
    lines.extend(add_ons.iter().map(|(place, stays)| format!("{place} {}", fate(*stays))));
    let own = agent::namespace(&seed.spec.namespace);
    lines.extend(seed.spec.agent.iter().map(|_| format!("Its agent stays until you end it; for a pod, run `kubectl delete namespace,clusterrolebinding {own}` on that cluster")));
    let report = json!({"seed": name, "secret": secret, "addOns": places(|_| true), "staying": places(|stays| stays), "orphan": orphan, "dryRun": args.dry_run});
    output::print(&args.format.either(&lines.join("\n"), &report))
}

/// The Seed's Secret, if `seed add` made it and no other Seed names it.
async fn own_secret(seeds: &Api<Seed>, secrets: &Api<Secret>, seed: &Seed) -> kube::Result<Option<Secret>> {
    let secret_of = |seed: &Seed| seed.spec.kubeconfig.as_ref().map(|it| it.secret_name.clone());
    let Some(name) = secret_of(seed) else { return Ok(None) };
    let users = list_all(seeds, ListParams::default())
        .await?
        .into_iter()
        .filter(|seed| secret_of(seed).as_ref() == Some(&name));
    let is_alone = users.count() == 1;
    let is_ours = |secret: &Secret| secret.labels().get(names::SEED_LABEL) == seed.metadata.name.as_ref();
    Ok(secrets.get_opt(&name).await?.filter(|secret| is_alone && is_ours(secret)))
}

/// The NAMESPACE/NAME of each, and the end of a sentence on why it stays, if it does.
async fn add_ons(hub: &Client, seed: &Seed) -> anyhow::Result<Vec<(String, Option<&'static str>)>> {
    let (name, is_reached) = (seed.name_any(), seed.cluster_id().is_some());
    let mut all = hub::installations_for(hub, &name).await?;
    // A Seed that was never reached has nothing on its own cluster.
    all.retain(|it| is_reached || it.spec.seed_name != name);
    let (packages, mut orphaning) = (Api::<Package>::all(hub.clone()), BTreeSet::new());
    for name in all.iter().filter_map(|it| it.spec.package()).collect::<BTreeSet<_>>() {
        let package = match packages.get_opt(name).await {
            // Whoever may only remove Seeds is told what the Installations say.
            Err(kube::Error::Api(status)) if status.code == 403 => None,
            read => read.map_err(|error| anyhow!("cannot read Package {name}: {}", explain(&error)))?,
        };
        let removal = package.and_then(|it| it.spec.policies.removal);
        orphaning.extend(removal.filter(|it| it.policy == RemovalPolicy::Orphan).map(|_| name));
    }
    let is_orphaned =
        |it: &Installation| it.spec.orphan || it.spec.package().is_some_and(|name| orphaning.contains(name));
    let module = |it: &Installation| it.spec.module.as_ref().map(|module| module.name.clone());
    let modules: BTreeSet<_> = all.iter().filter(|it| is_orphaned(it)).filter_map(module).collect();
    let stays = |it: &Installation| match () {
        () if it.is_let_go() => Some(", as it is ejected"),
        () if is_orphaned(it) || module(it).is_some_and(|name| modules.contains(&name)) => {
            Some(", as its removal policy is Orphan")
        }
        () if it.spec.name == agent::AGENT => Some(", as an agent does not remove itself"),
        () if it.spec.retain => Some(", as it is retained"),
        () => None,
    };
    Ok(all.iter().map(|it| (it.spec.place(), stays(it))).collect())
}

/// Says on standard error what the removal waits for, each time that changes.
async fn await_removal(seeds: &Api<Seed>, seed: &Seed, timeout: Duration) -> anyhow::Result<()> {
    let (name, started, mut said) = (seed.name_any(), Instant::now(), String::new());
    loop {
        let now = seeds
            .get_opt(&name)
            .await
            .map_err(|error| anyhow!("cannot read Seed {name}: {}", explain(&error)))?;
        let Some(now) = now.filter(|now| now.uid() == seed.uid()) else { return Ok(()) };
        let waits = now.verdict().map(|verdict| output::plain(&verdict.message));
        if started.elapsed() >= timeout {
            let waits = waits.unwrap_or_else(|| "sower has not acted on it; check that it runs".to_owned());
            bail!("Seed {name} is not gone yet: {waits}. Run this command again to go on waiting");
        }
        if let Some(waits) = waits.filter(|waits| *waits != said) {
            output::note(&waits);
            said = waits;
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}
