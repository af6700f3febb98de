//! Keeps a Package for each labelled ConfigMap, with the manifests under its key `manifests`.
//!
//! ```sh
//! BUNDLE_NAMESPACES=default cargo run --example bundles -- sandbox --empty
//! kubectl -n default create configmap tools --from-file=manifests=tools.yaml
//! kubectl -n default label configmap tools example.com/bundle=true
//! kubectl get packages
//! ```
//!
//! Whoever can write in one of those namespaces decides what those Packages install. So none is read unless it is named.

use std::process::ExitCode;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, PostParams, Preconditions},
};
use sower::{
    ActorType, Next, Objects, Pass, Program, Watched,
    proto::{ObjectMeta, Package, PackageSpec, names},
};

const LABEL: &str = "example.com/bundle";
/// On a Package that is made here: the key of its ConfigMap. No other Package is ever changed.
const FROM: &str = "example.com/bundle-of";

fn origin(package: &ObjectMeta) -> Option<String> {
    names::annotation(package, FROM).map(str::to_owned)
}

struct Bundler(Objects<ConfigMap>);

impl ActorType for Bundler {
    const NAME: &str = "bundle";
    type State = ();

    async fn reconcile(&self, pass: &Pass, (): &mut ()) -> anyhow::Result<Next> {
        let (key, packages) = (pass.key(), Api::<Package>::all(self.0.hub().clone()));
        let name = key.rsplit('/').next().unwrap_or(key);
        let live = packages.get_opt(name).await?;
        let is_ours = live.iter().all(|package| origin(&package.metadata).as_deref() == Some(key));
        let Some(bundle) = self.0.get(key)? else {
            // The watch may lag, and does not cover a namespace that has been taken off the list.
            if let Some(package) = live.filter(|it| is_ours && it.metadata.deletion_timestamp.is_none())
                && self.0.read(key).await?.is_none_or(|it| !it.labels().contains_key(LABEL))
            {
                let unchanged =
                    Preconditions { uid: package.uid(), resource_version: package.resource_version() };
                packages.delete(name, &DeleteParams::default().preconditions(unchanged)).await?;
            }
            return Ok(Next::Stop);
        };
        ensure!(is_ours, "Package {name} is someone else's; rename one of the two");
        let manifests =
            bundle.data.as_ref().and_then(|data| data.get("manifests")).context("it has no key manifests")?;
        let mut wanted = live.clone().unwrap_or_else(|| Package::new(name, PackageSpec::default()));
        wanted.annotations_mut().insert(FROM.to_owned(), key.to_owned());
        wanted.spec.source.manifests = Some(manifests.clone());
        match live {
            Some(live) if live.spec == wanted.spec => {}
            Some(_) => drop(packages.replace(name, &PostParams::default(), &wanted).await?),
            None => drop(packages.create(&PostParams::default(), &wanted).await?),
        }
        Ok(Next::Idle)
    }
}

fn main() -> ExitCode {
    let namespaces = std::env::var("BUNDLE_NAMESPACES").unwrap_or_default();
    let namespaces = namespaces.split(',').filter(|it| !it.is_empty()).map(str::to_owned);
    // A Package wakes the actor that has made it. That repairs it, and finds one whose ConfigMap went unseen.
    let bundles =
        Watched::<ConfigMap>::within(namespaces).labelled(LABEL).and(Watched::<Package>::all(), origin);
    Program::default().actor(bundles, Bundler).main()
}
