//! When Argo CD syncs, deletes and looks away.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::Application;
use crate::import::{
    fields::Field,
    peers::{
        AddOn,
        add_on::{NO_EQUAL, PAUSED, REPAIRS_DRIFT},
        items,
        seeds::Seeds,
    },
};

/// Options for what sower does anyway, or needs no option for.
const NEEDLESS: [&str; 9] = [
    "CreateNamespace",
    "ServerSideApply",
    "ClientSideApplyMigration",
    "SkipDryRunOnMissingResource",
    "PruneLast",
    "ApplyOutOfSyncOnly",
    "RespectIgnoreDifferences",
    "FailOnSharedResource",
    "PrunePropagationPolicy",
];

impl Application<'_> {
    pub(super) fn read_policies(&self, spec: &Field<'_>, add_on: &mut AddOn) -> Result<(), String> {
        let (policy, set) = (spec.at("syncPolicy"), self.set.map_or(&Value::Null, |it| &it["spec"]));
        let (automated, options) = (policy.at("automated"), policy.at("syncOptions").texts()?);
        let is_automated = automated.peek().is_object() && automated.at("enabled").flag()? != Some(false);
        add_on.is_paused = !is_automated && set["strategy"]["type"] != "RollingSync";
        add_on.notes.extend(add_on.is_paused.then(|| PAUSED.to_owned()));
        if automated.at("selfHeal").flag()? != Some(true) {
            add_on.notes.push(REPAIRS_DRIFT.to_owned());
        }
        let has = |option: &str| options.contains(&option);
        if automated.at("prune").flag()? != Some(true) || has("Prune=false") || has("Prune=confirm") {
            add_on.spec["prune"] = false.into();
        }
        let has_finalizer = items(&self.object["metadata"]["finalizers"])
            .filter_map(Value::as_str)
            .any(|it| it.starts_with("resources-finalizer."));
        let cascades =
            has_finalizer || (self.set.is_some() && set["syncPolicy"]["preserveResourcesOnDeletion"] != true);
        let is_spared =
            matches!(set["syncPolicy"]["applicationsSync"].as_str(), Some("create-only" | "create-update"));
        if !cascades || is_spared || has("Delete=false") {
            add_on.orphan();
        } else if has("Delete=confirm") {
            add_on.spec["removal"] = json!({"policy": "Confirm"});
        }
        for option in &options {
            let advice = match option.split_once('=').unwrap_or((option, "")) {
                (name, _) if NEEDLESS.contains(&name) || name == "Prune" || name == "Delete" => continue,
                ("Replace" | "Force", "true") => {
                    "sower applies; annotate an object sower.dev/recreate to have it made anew"
                }
                _ => NO_EQUAL,
            };
            add_on.notes.push(format!("the sync option {option} is not carried over: {advice}"));
        }
        let metadata = policy.at("managedNamespaceMetadata");
        if metadata.is_set() && has("CreateNamespace=true") {
            let mut namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata.map()?});
            namespace["metadata"]["name"] = json!(add_on.namespace);
            add_on.extend("extraManifests", [namespace]);
        }
        for rule in spec.at("ignoreDifferences").items()? {
            let ignored = ignored(&rule, add_on)?;
            add_on.notes.extend((ignored.is_some() && !has("RespectIgnoreDifferences=true")).then(|| {
                "spec.ignoreDifferences has become `ignore`, which also holds at \
                     an upgrade; take a path out to change its field"
                    .to_owned()
            }));
            add_on.extend("ignore", ignored);
        }
        add_on.pass_over(&policy.at("retry"), "sower tries again without end; nothing is to be done");
        add_on.pass_over(
            &automated.at("allowEmpty"),
            "a source without objects is an error here; remove the add-on instead",
        );
        add_on.pass_over(&spec.at("info"), "put it into a comment");
        add_on
            .pass_over(&spec.at("revisionHistoryLimit"), "set the Package's historyLimit if 20 will not do");
        if spec.at("project").text()?.is_some_and(|it| it != "default") {
            add_on.notes.push(
                "spec.project is not carried over: sower has no projects, so what \
                 that forbids is allowed; see who may write Packages"
                    .to_owned(),
            );
        }
        let annotations = self.object["metadata"]["annotations"].as_object().into_iter().flatten();
        for (key, _) in
            annotations.filter(|it| it.0.contains("argoproj.io/") && !it.0.ends_with("/tracking-id"))
        {
            let advice = if key.ends_with("/sync-wave") { "order add-ons by `dependsOn`" } else { NO_EQUAL };
            add_on.notes.push(format!("the annotation {key} is not carried over: {advice}"));
        }
        Ok(())
    }
}

fn ignored(rule: &Field<'_>, add_on: &mut AddOn) -> Result<Option<Value>, String> {
    let mut paths: Vec<_> = rule.at("jsonPointers").texts()?.into_iter().map(str::to_owned).collect();
    for written in rule.at("jqPathExpressions").texts()? {
        paths.push(pointer(written).ok_or_else(|| {
            format!(
                "{}: sower takes paths, and no filters such as {written}; write it as a path",
                rule.path()
            )
        })?);
    }
    add_on.pass_over(
        &rule.at("managedFieldsManagers"),
        "sower repairs each field that a manifest sets; list those of that manager under `ignore`",
    );
    add_on.pass_over(&rule.at("namespace"), "`ignore` holds in all namespaces; name the object");
    if rule.at("group").text()?.is_some_and(|it| it.contains('.') && !it.ends_with(".k8s.io")) {
        add_on.pass_over(
            &rule.at("group"),
            "`ignore` holds for that kind in any group; name the object if two have it",
        );
    }
    let mut ignored = json!({"kind": rule.at("kind").required_text()?, "paths": paths});
    rule.at("name").text()?.inspect(|name| ignored["name"] = (*name).into());
    if ignored["kind"] == "*" && !paths.is_empty() {
        return Err(format!("{}: sower ignores fields of one kind; list each", rule.path()));
    }
    Ok((!paths.is_empty()).then_some(ignored))
}

/// The JSON pointer for a path of jq, such as `.a[]?.b["c/d"]`.
fn pointer(jq: &str) -> Option<String> {
    static STEP: LazyLock<Result<Regex, regex::Error>> =
        LazyLock::new(|| Regex::new(r#"^(?:\.(\w+)|\."([^"]+)"|\.?\["([^"]+)"\]|\.?\[(\d*)\])\??"#));
    let (mut rest, mut pointer) = (jq.trim(), String::new());
    while !rest.is_empty() {
        let found = STEP.as_ref().ok()?.captures(rest)?;
        let step = found.iter().skip(1).flatten().next()?.as_str().replace('~', "~0").replace('/', "~1");
        (pointer, rest) =
            (pointer + "/" + if step.is_empty() { "*" } else { &step }, &rest[found[0].len()..]);
    }
    Some(pointer).filter(|it| !it.is_empty())
}

/// The waves for the steps of a rolling sync. Those select Applications by their labels, and waves select seeds.
pub(super) fn rollout(
    strategy: &Field<'_>,
    applications: &[Application<'_>],
    notes: &mut AddOn,
) -> Result<Option<Value>, String> {
    if strategy.at("type").text()? != Some("RollingSync") {
        strategy.take();
        return Ok(None);
    }
    let (mut waves, mut covered) = (Vec::<Value>::new(), Vec::<Seeds>::new());
    let all = applications.iter().map(Application::destination).collect::<Result<Vec<_>, _>>()?;
    for step in strategy.at("rollingSync.steps").items()? {
        let selector = Seeds::parse(&json!({"matchExpressions": step.at("matchExpressions").take()}))?;
        let mut own = Vec::new();
        for (application, seeds) in applications.iter().zip(&all) {
            let label = |key: &str| application.object["metadata"]["labels"][key].as_str().map(str::to_owned);
            own.extend(
                selector
                    .as_ref()
                    .map(|it| it.through(label))
                    .transpose()?
                    .flatten()
                    .and_then(|it| it.and(seeds)),
            );
        }
        let most = step.at("maxUpdate").take();
        let is_manual = *most == 0 || *most == "0%";
        if is_manual {
            wait_for_a_person(&mut waves)?;
        }
        if most.as_str().is_some_and(|it| it != "100%") {
            notes.notes.push(
                "a share in maxUpdate is rounded up here, and down in Argo CD; give a number to be exact"
                    .to_owned(),
            );
        }
        // A wave without a seed would stall each rollout.
        for seeds in Seeds::union(own) {
            let mut wave = json!({"seedSelector": seeds.among(&all.iter()).selector()});
            Some(most)
                .filter(|it| !it.is_null() && !is_manual && **it != "100%")
                .inspect(|it| wave["maxConcurrent"] = (*it).clone());
            waves.push(wave);
            covered.push(seeds);
        }
    }
    // Argo CD does not sync what no step selects.
    if !covered
        .iter()
        .fold(all, |rest, it| rest.iter().flat_map(|seeds| seeds.without(it)).collect())
        .is_empty()
    {
        wait_for_a_person(&mut waves)?;
        notes.notes.push(
            "clusters that no step selects get a release after `sower rollout \
             promote`; if there are none, take out the last `manual`"
                .to_owned(),
        );
    }
    Ok(Some(json!({"waves": waves, "onFailure": "Pause"})))
}

fn wait_for_a_person(waves: &mut [Value]) -> Result<(), String> {
    waves.last_mut().ok_or(
        "its rolling sync begins by hand, and a rollout begins by itself; give the first step some clusters",
    )?["manual"] = true.into();
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::pointer;

    #[test]
    fn a_path_of_jq_becomes_a_pointer_and_a_filter_does_not() {
        assert_eq!(
            pointer(".webhooks[]?.clientConfig.caBundle").as_deref(),
            Some("/webhooks/*/clientConfig/caBundle")
        );
        assert_eq!(
            pointer(r#".metadata.labels["a.io/b"].x[0]."y z""#).as_deref(),
            Some("/metadata/labels/a.io~1b/x/0/y z")
        );
        assert_eq!(pointer(r#".spec.containers[] | select(.name == "a")"#), None);
    }
}
