//! Gardener's objects that need extensions. What Gardener works out from their specs is written down.

use serde_json::{Map, Value, json};
use sower_proto::{KubeconfigRef, Need};

use super::{Import, fields::Field};

/// Marks a Shoot without workers, which gets only the automatic extensions that support that.
pub(super) const WORKERLESS: &str = "sower.dev/workerless";
const PROVIDER_KINDS: [&str; 3] = ["ControlPlane", "Infrastructure", "Worker"];

/// What an extension's chart reads below `gardener`, the claim that holds it, the field of the Seed that
/// gives that claim, and its default as JSON. A text has no default.
pub(super) const CHART_VALUES: [(&str, &str, &str, Option<&str>); 11] = [
    ("version", "gardener/version", "status.gardener.version", None),
    ("seed.provider", "platform", "spec.provider.type", None),
    ("seed.region", "region", "spec.provider.region", None),
    ("seed.clusterIdentity", "gardener/cluster-identity", "status.clusterIdentity", None),
    ("seed.ingressDomain", "gardener/ingress-domain", "spec.ingress.domain", None),
    ("seed.networks", "gardener/networks", "spec.networks", Some("null")),
    ("seed.visible", "gardener/visible", "spec.settings.scheduling.visible", Some("true")),
    ("seed.spec.provider.type", "platform", "spec.provider.type", None),
    ("seed.spec.provider.region", "region", "spec.provider.region", None),
    (
        "seed.spec.settings.topologyAwareRouting.enabled",
        "gardener/topology-aware-routing",
        "spec.settings.topologyAwareRouting.enabled",
        Some("false"),
    ),
    (
        "seed.spec.settings.verticalPodAutoscaler.enabled",
        "gardener/vertical-pod-autoscaler",
        "spec.settings.verticalPodAutoscaler.enabled",
        Some("true"),
    ),
];

/// A list without repeats, in the order of first mention.
#[derive(Default)]
struct Needs(Vec<Need>);

impl Needs {
    fn add(&mut self, kinds: &[&str], type_: Option<&str>) {
        for kind in kinds {
            let need = type_.map(|type_| Need::new(kind, type_));
            let is_new = need.iter().all(|need| self.0.iter().all(|other| other.folded() != need.folded()));
            self.0.extend(need.filter(|_| is_new));
        }
    }

    fn add_dns(&mut self, type_: &Field<'_>) -> Result<(), String> {
        self.add(&["DNSRecord"], type_.text()?.filter(|text| *text != "unmanaged"));
        Ok(())
    }

    fn into_json(self) -> Value {
        json!(Some(self.0).filter(|all| !all.is_empty()))
    }
}

pub(super) fn seed(import: &mut Import<'_>) -> Result<Value, String> {
    let (spec, name) = (import.from.at("spec"), import.name());
    let provider = Some(spec.at("provider.type").required_text()?);
    let (mut own, mut shoots) = (Needs::default(), Needs::default());
    own.add(&PROVIDER_KINDS, provider);
    own.add(&["DNSRecord"], spec.at("dns.provider.type").text()?);
    for extension in spec.at("extensions").items()?.iter().filter(|field| field.at("disabled").peek() != true)
    {
        extension.at("disabled").flag()?;
        own.add(&["Extension"], Some(extension.at("type").required_text()?));
    }
    shoots.add(&["ControlPlane"], provider);
    shoots.add(&["BackupBucket", "BackupEntry"], spec.at("backup.provider").text()?);
    shoots.add_dns(&spec.at("dns.internal.type"))?;

    let mut claims = Map::new();
    for (_, claim, field, default) in CHART_VALUES {
        let field = import.from.at(field);
        let value = match default {
            None => field.text()?.map(str::to_owned),
            Some(_) => Some(field.take()).filter(|it| !it.is_null()).map(Value::to_string),
        };
        claims.extend(value.map(|value| (claim.to_owned(), value.into())));
    }
    import.notes.push(format!(
        "it needs its cluster's kubeconfig in the Secret {name}, and takes Shoots from every namespace (shootsFrom)"
    ));
    Ok(json!({
        "kubeconfig": KubeconfigRef::new(&name),
        "claims": claims,
        "requires": own.into_json(),
        "shootsRequire": shoots.into_json(),
        "shootsFrom": ["*"],
    }))
}

pub(super) fn shoot(import: &mut Import<'_>) -> Result<Value, String> {
    let spec = import.from.at("spec");
    let (mut requires, mut disabled, pools) =
        (Needs::default(), Needs::default(), spec.at("provider.workers").items()?);
    if pools.is_empty() {
        import.object["metadata"]["labels"][WORKERLESS] = "true".into();
    } else {
        requires.add(&PROVIDER_KINDS, Some(spec.at("provider.type").required_text()?));
        requires.add(&["Network"], spec.at("networking.type").text()?);
    }
    for pool in pools {
        requires.add(&["OperatingSystemConfig"], pool.at("machine.image.name").text()?);
        for runtime in pool.at("cri.containerRuntimes").items()? {
            requires.add(&["ContainerRuntime"], Some(runtime.at("type").required_text()?));
        }
    }
    for extension in spec.at("extensions").items()? {
        let list = if extension.at("disabled").flag()? == Some(true) { &mut disabled } else { &mut requires };
        list.add(&["Extension"], Some(extension.at("type").required_text()?));
    }
    for provider in
        spec.at("dns.providers").items()?.iter().filter(|field| !field.at("primary").peek().is_null())
    {
        if provider.at("primary").flag()? == Some(true) {
            requires.add_dns(&provider.at("type"))?;
        }
    }
    Ok(
        json!({"seedName": seed_name(import)?, "requires": requires.into_json(), "disabled": disabled.into_json()}),
    )
}

pub(super) fn bucket(import: &mut Import<'_>) -> Result<Value, String> {
    let spec = import.from.at("spec");
    Ok(json!({"seedName": seed_name(import)?, "type": spec.at("provider.type").required_text()?}))
}

pub(super) fn entry(import: &mut Import<'_>) -> Result<Value, String> {
    Ok(
        json!({"seedName": seed_name(import)?, "bucketName": import.from.at("spec.bucketName").required_text()?}),
    )
}

/// Gives that of the spec, and carries over that of the status.
fn seed_name<'a>(import: &mut Import<'a>) -> Result<Option<&'a str>, String> {
    if let Some(still_on) = import.from.at("status.seedName").text()? {
        import.object["status"]["seedName"] = still_on.into();
    }
    let name = import.from.at("spec.seedName").text()?;
    import.notes.extend(
        name.is_none().then(|| "it is on no seed, and needs nothing until it has spec.seedName".to_owned()),
    );
    Ok(name)
}
