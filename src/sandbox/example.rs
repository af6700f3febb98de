//! The example fleet. Its files are those of `examples/fleet`.

use include_dir::{Dir, include_dir};
use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use sower_proto::{Configuration, Package, PackageSpec, Reported, Seed, condition::Phase, names};

use super::{Cluster, User};
use crate::{input, register::NewSeed};

static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/examples/fleet");
const READY_WITHIN: Duration = Duration::from_mins(2);

/// What each try shows, and its commands.
pub(crate) type Tries = [(&'static str, &'static [&'static str]); 3];

pub(crate) const THINGS_TO_TRY: Tries = [
    (
        "Delete a delivered object, and see it come back.",
        &[
            "kubectl --context seed-1 -n hello delete deployment hello",
            "kubectl --context seed-1 -n hello wait --for=create deployment/hello",
        ],
    ),
    (
        "Switch a feature gate on, and every seed gets one more add-on.",
        &[
            r#"kubectl patch configuration baseline --type merge -p '{"spec":{"featureGates":{"NodeAgent":true}}}'"#,
            "kubectl wait --for=condition=Ready configuration/baseline && kubectl get installations",
        ],
    ),
    (
        "Give one seed a broken image, and ask what is wrong.",
        &[
            "kubectl label seed seed-1 hello-tag=broken",
            "kubectl wait --for=condition=Ready=false seed/seed-1 && sower why seed-1 hello",
        ],
    ),
];

/// In place of the last of those, where pods run. A crash takes a few seconds to show.
pub(crate) const A_CRASH: (&str, &[&str]) = (
    "Give one seed a version that crashes, and ask what is wrong. Its old pods go on serving.",
    &[
        "kubectl label seed seed-1 hello-tag=broken",
        "until sower why seed-1 hello | grep -q CrashLoopBackOff; do sleep 1; done; sower why seed-1 hello",
    ],
);

pub(crate) const FIRST_STEPS: Tries = [
    (
        "Make a Package of a chart.",
        &["sower package my-chart PATH/TO/CHART | kubectl apply --server-side -f -"],
    ),
    (
        "Put it on every seed.",
        &[concat!(
            "echo '{apiVersion: sower.dev/v1alpha1, kind: Configuration, metadata: {name: mine}, ",
            "spec: {components: [{package: my-chart}]}}' | kubectl apply -f -",
        )],
    ),
    ("Watch it arrive.", &["kubectl get installations --watch"]),
];

/// Registers `seeds`. The first is labelled `env=canary`, the others `env=prod`.
pub(crate) async fn register(hub: &Client, namespace: &str, seeds: &[Cluster]) -> anyhow::Result<()> {
    for (place, seed) in seeds.iter().enumerate() {
        let labels = [("env".to_owned(), if place == 0 { "canary" } else { "prod" }.to_owned())].into();
        let kubeconfig = match seed.node() {
            Some(_) => seed.kubeconfig_for_pods(User::Sower),
            None => seed.kubeconfig(User::Sower),
        };
        NewSeed::new(seed.name(), labels, kubeconfig, namespace, names::DEFAULT_NAMESPACE)
            .create(hub)
            .await?;
    }
    Ok(())
}

/// Writes the example's files into `folder`, and applies them as a user would. `image` serves its page.
pub(crate) async fn install(hub: &Client, folder: &Path, image: Option<&str>) -> anyhow::Result<()> {
    fs::create_dir_all(folder)?;
    FILES.extract(folder)?;
    if let Some(image) = image {
        let values = folder.join("hello/values.yaml");
        fs::write(&values, fs::read_to_string(&values)?.replace("image: nginx", &format!("image: {image}")))?;
    }
    // Under kubectl's name, so that the user's own applies do not conflict with these.
    let params = PatchParams::apply("kubectl");
    for (name, source) in [("hello", "hello"), ("node-agent", "node-agent.yaml")] {
        let spec =
            PackageSpec { source: input::package::source(&folder.join(source))?, ..PackageSpec::default() };
        Api::<Package>::all(hub.clone())
            .patch(name, &params, &Patch::Apply(Package::new(name, spec)))
            .await?;
    }
    let documents = sower_deliver::yaml::documents(&fs::read_to_string(folder.join("baseline.yaml"))?);
    let baseline =
        documents.map_err(anyhow::Error::msg)?.into_iter().next().context("baseline.yaml is empty")?;
    let baseline: Configuration = serde_json::from_value(baseline)?;
    Api::<Configuration>::all(hub.clone())
        .patch(&baseline.name_any(), &params, &Patch::Apply(&baseline))
        .await?;
    Ok(())
}

/// Waits until every Configuration, and then every Seed, is ready.
pub(crate) async fn await_ready(hub: &Client) -> anyhow::Result<()> {
    fn unready<K: Reported>(objects: &[K]) -> Option<String> {
        let object = objects
            .iter()
            .find(|object| object.verdict().is_none_or(|verdict| verdict.phase != Phase::Ready))?;
        let message = object.verdict().map(|verdict| verdict.message).unwrap_or_default();
        Some(format!("{} {}: {message}", K::kind(&()), object.name_any()))
    }
    let (deadline, all) = (Instant::now() + READY_WITHIN, ListParams::default());
    loop {
        let configurations = Api::<Configuration>::all(hub.clone()).list(&all).await?.items;
        let seeds = Api::<Seed>::all(hub.clone()).list(&all).await?.items;
        match unready(&configurations).or_else(|| unready(&seeds)) {
            None => return Ok(()),
            Some(why) if Instant::now() > deadline => bail!("the example did not become ready: {why}"),
            Some(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}
