//! The objects of Kyma's lifecycle manager.

use serde_json::{Value, json};
use sower_proto::{digest, names, version};

use super::{Import, fields::Field};
use crate::{input::objects::Found, offline::API_VERSION};

pub(super) const GROUP: &str = "operator.kyma-project.io";

fn label<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object["metadata"]["labels"][format!("{GROUP}/{name}")].as_str()
}

fn is_set(object: &Value, name: &str) -> bool {
    label(object, name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

fn audiences(object: &Value) -> Vec<&'static str> {
    [("beta", "Beta"), ("internal", "Internal")]
        .into_iter()
        .filter(|flag| is_set(object, flag.0))
        .map(|it| it.1)
        .collect()
}

pub(super) fn set(import: &mut Import<'_>) -> Result<Value, String> {
    let (from, spec, name) = (import.from.peek(), import.from.at("spec"), import.name());
    let mut modules = Vec::new();
    for module in spec.at("modules").items()? {
        modules.push(json!({
            "name": module.at("name").required_text()?,
            "channel": module.at("channel").text()?,
            "version": module.at("version").text()?,
            "customResourcePolicy": module.at("customResourcePolicy").text()?,
            "managed": module.at("managed").flag()?,
        }));
    }
    if is_set(from, "skip-reconciliation") {
        import.object["metadata"]["annotations"][names::PAUSED_ANNOTATION] = "true".into();
    }
    let self_service = label(from, "sync").is_none() || is_set(from, "sync");
    let domain = from["metadata"]["annotations"]["skr-domain"].as_str();
    let domain =
        domain.map(|domain| format!(", annotated {}={domain}", names::DOMAIN_ANNOTATION)).unwrap_or_default();
    import.notes.push(format!("it needs a Seed {name}{domain}; `sower seed add` makes one"));
    if self_service {
        import.notes.push(
            "its runtime's own Kyma may have chosen other modules; compare the two before you apply it"
                .into(),
        );
    }
    Ok(json!({
        "seedName": name,
        "channel": spec.at("channel").text()?,
        "modules": modules,
        "audiences": Some(audiences(from)).filter(|all| !all.is_empty()),
        "selfService": self_service,
    }))
}

/// The module's name and version in a template of either layout.
fn identify<'a>(template: &Field<'a>) -> Result<(&'a str, &'a str), String> {
    let (spec, component) = (template.at("spec"), template.at("spec.descriptor.component"));
    let of_component = component.at("name").text()?.and_then(|name| name.rsplit('/').next());
    let module = spec.at("moduleName").text()?.or(label(template.peek(), "module-name")).or(of_component);
    let annotated = template.at("metadata.annotations").key(&format!("{GROUP}/module-version")).text()?;
    let version = spec.at("version").text()?.or(component.at("version").text()?).or(annotated);
    module.zip(version).ok_or_else(|| "it names no module and version".to_owned())
}

fn is_same_version(listed: &Value, other: &str) -> bool {
    listed.as_str().is_some_and(|listed| version(listed).is_ok_and(|number| Ok(number) == version(other)))
}

fn of_kind<'a>(kind: &'a str, all: &'a [Found]) -> impl Iterator<Item = &'a Value> {
    all.iter().filter(move |found| found.kind() == (GROUP, kind)).map(|it| &it.object)
}

pub(super) fn template(import: &mut Import<'_>) -> Result<Value, String> {
    let (spec, (module, number)) = (import.from.at("spec"), identify(&import.from)?);
    let mut channels: Vec<_> =
        spec.at("channel").text()?.filter(|text| *text != "none").into_iter().map(Value::from).collect();
    let mut mandatory = spec.at("mandatory").flag()? == Some(true);
    for meta in of_kind("ModuleReleaseMeta", import.all)
        .map(|meta| &meta["spec"])
        .filter(|spec| spec["moduleName"] == module)
    {
        let listed = meta["channels"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|channel| is_same_version(&channel["version"], number));
        let more: Vec<_> = listed
            .map(|assignment| assignment["channel"].clone())
            .filter(|channel| !channels.contains(channel))
            .collect();
        channels.extend(more);
        // Its other versions are mandatory too, and the highest of them would be installed.
        if let Some(listed) = meta["mandatory"].get("version") {
            mandatory = is_same_version(listed, number);
        }
    }
    if channels.is_empty() && !mandatory {
        import.notes.push(
            "it is in no channel; import it together with its ModuleReleaseMeta, or pin its version".into(),
        );
    }
    let audiences = audiences(import.from.peek());
    if audiences.len() > 1 {
        import
            .notes
            .push("it is both beta and internal, and a template has one audience: it is Internal".into());
    }

    let (name, default) = (import.name(), spec.at("data").map()?);
    let package = if names::is_name(&name) { name } else { names::derived(&name, &digest(&name)) };
    // Kyma's modules say how they are in `status.state`, and have none at first.
    let health = default.get("kind").map(|kind| json!([{"kind": kind, "ready": "status.state == 'Ready'", "failed": "status.state == 'Error'"}]));
    let source = json!({"oci": manifests(&spec.at("descriptor.component"))?});
    let package_spec = json!({"source": source, "namespace": "kyma-system", "health": health});
    import.further.push(json!({"apiVersion": API_VERSION, "kind": "Package", "metadata": {"name": package}, "spec": package_spec}));
    Ok(json!({
        "module": module,
        "version": number,
        "channels": Some(channels).filter(|all| !all.is_empty()),
        "mandatory": mandatory,
        "audience": audiences.last(),
        "install": {"package": package},
        "defaultResource": Some(default).filter(|it| !it.is_empty()),
    }))
}

/// Where the layer `raw-manifest` of a component is. The last repository is the one that it was last put in.
fn manifests(component: &Field<'_>) -> Result<Value, String> {
    let repository =
        component.at("repositoryContexts").items()?.pop().ok_or("its descriptor names no repository")?;
    let resource = component
        .at("resources")
        .items()?
        .into_iter()
        .find(|field| field.at("name").peek() == "raw-manifest");
    let resource =
        resource.ok_or("its descriptor has no resource raw-manifest, and sower can install no other")?;
    let layer = resource
        .at("access.localReference")
        .text()?
        .map_or_else(|| resource.at("access.digest").required_text(), Ok)?;
    let base = repository.at("baseUrl").required_text()?;
    let path = [
        base.rsplit("://").next(),
        repository.at("subPath").text()?,
        Some("component-descriptors"),
        component.at("name").text()?,
    ];
    let path: Vec<_> = path.into_iter().flatten().map(|part| part.trim_matches('/')).collect();
    let tag = component.at("version").required_text()?.replace('+', ".build-");
    // The layer stands for all that describes it.
    resource.take();
    repository.take();
    Ok(
        json!({"ref": format!("{}:{tag}", path.join("/")), "layer": layer, "plainHttp": base.starts_with("http://").then_some(true)}),
    )
}

/// It becomes the channels of the templates that are imported with it. Gives the notes on it.
pub(super) fn release_meta(found: &Found, all: &[Found]) -> Result<Vec<String>, String> {
    let from = Field::root(&found.object);
    let (spec, mut notes) = (from.at("spec"), Vec::new());
    let module = spec.at("moduleName").required_text()?;
    let mandatory = Some(spec.at("mandatory")).filter(|it| !it.peek().is_null());
    for entry in spec.at("channels").items()?.into_iter().chain(mandatory) {
        let (number, channel) = (entry.at("version").required_text()?, entry.at("channel").text()?);
        let is_it = |template| {
            identify(&Field::root(template))
                .is_ok_and(|identity| identity.0 == module && is_same_version(&number.into(), identity.1))
        };
        if !of_kind("ModuleTemplate", all).any(is_it) {
            let role =
                channel.map_or_else(|| "mandatory".to_owned(), |channel| format!("in channel {channel}"));
            notes.push(format!(
                "not carried over: that {number} is {role}; import it together with that ModuleTemplate"
            ));
        }
    }
    for field in ["apiVersion", "kind", "metadata.name", "spec.ocmComponentName"] {
        from.at(field).take();
    }
    notes.extend(from.left_out());
    Ok(notes)
}

pub(super) fn watcher(import: &mut Import<'_>) -> Result<Value, String> {
    let spec = import.from.at("spec");
    let selector = spec.at("gateway.selector").take();
    import.notes.push(
        "its serviceInfo is as it was; for sower to get the events, name the Service of its listener".into(),
    );
    Ok(json!({
        "manager": spec.at("manager").text()?.or(label(import.from.peek(), "managed-by")),
        "resourceToWatch": spec.at("resourceToWatch").take(),
        "labelsToWatch": spec.at("labelsToWatch").take(),
        "field": spec.at("field").text()?,
        "serviceInfo": spec.at("serviceInfo").take(),
        "gateway": (!selector.is_null()).then(|| json!({"kind": "Istio", "selector": selector})),
    }))
}
