//! `sower import` and `sower plan --offline`.

use serde_json::{Value, json};
use sower_deliver::yaml;

use crate::rig::{Rig, data, failed, mentions, offline, succeeded};

const GARDEN: &str = "
apiVersion: core.gardener.cloud/v1beta1
kind: Seed
metadata: {name: eu, labels: {env: prod}}
spec:
  provider: {type: aws, region: eu-1}
  backup: {provider: gcp}
  taints: [{key: protected}]
---
apiVersion: core.gardener.cloud/v1beta1
kind: Shoot
metadata: {name: shop, namespace: team, annotations: {note: mine}}
spec:
  seedName: eu
  provider: {type: aws}
  extensions: [{type: audit, disabled: true}, {type: certs, providerConfig: {issuer: x}}]
status: {seedName: us}
---
apiVersion: core.gardener.cloud/v1beta1
kind: ControllerRegistration
metadata: {name: certs}
spec:
  resources: [{kind: Extension, type: Certs}]
  deployment: {deploymentRefs: [{name: chart}]}
---
apiVersion: core.gardener.cloud/v1
kind: ControllerDeployment
metadata: {name: chart}
helm:
  ociRepository: {repository: registry.example/certs, tag: v1}
  values: {text: '${seed.name}', limits: {cpu: null}}
---
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: hunter2}}
";

async fn plan(objects: &str) -> Value {
    serde_json::from_str(&succeeded(offline(&["plan", "--offline", "-f", "-", "-o=json"], objects).await))
        .unwrap()
}

#[tokio::test]
async fn import_keeps_names_and_seeds_and_lists_what_it_leaves_out() {
    let output = offline(&["import", "-"], GARDEN).await;
    let notes = String::from_utf8(output.stderr.clone()).unwrap();
    mentions(
        &notes,
        &[
            "Seed eu: not carried over: spec.taints",
            "metadata.annotations.note",
            "spec.extensions[1].providerConfig",
            "Secret login: not carried",
        ],
    );
    let printed = succeeded(output);
    assert!(!(notes + &printed).contains("hunter2"));
    let objects = yaml::objects(&printed).unwrap();
    assert_eq!(objects[0]["spec"]["kubeconfig"]["secretName"], "eu");
    assert_eq!(objects[1]["status"], json!({"seedName": "us"}));
    assert_eq!(objects[1]["spec"]["disabled"], json!([{"kind": "Extension", "type": "audit"}]));
    assert_eq!(objects[3]["spec"]["source"]["helm"], json!({"oci": "oci://registry.example/certs:v1"}));
    assert_eq!(objects[3]["spec"]["values"]["text"], "$${seed.name}");
    assert_eq!(objects[3]["spec"]["values"]["limits"], json!({"cpu": {"$patch": "delete"}}));

    let planned = plan(&printed).await;
    let [certs] = &**planned["installations"].as_array().unwrap() else { panic!("{planned}") };
    assert_eq!(
        [&certs["action"], &certs["seedName"], &certs["namespace"]],
        ["create", "eu", "extension-certs"]
    );
    assert_eq!(certs["release"]["substitutions"]["${seed.claims.platform:-}"], "aws");
    let of_shoot =
        planned["problems"].as_array().unwrap().iter().filter(|problem| problem["kind"] == "Shoot");
    mentions(&of_shoot.map(Value::to_string).collect::<String>(), &["ControlPlane/aws", "BackupEntry/gcp"]);
}

#[tokio::test]
async fn import_prints_nothing_if_any_object_is_unsound() {
    for (from, to, says) in [
        ("provider: {type: aws, region: eu-1}", "provider: {}", "Seed eu: spec.provider.type is missing"),
        ("disabled: true", "disabled: 'no'", "spec.extensions[0].disabled must be true or false"),
        ("{name: certs}", "{name: Certs}", "metadata.name must be"),
        ("deploymentRefs: [{name: chart}]", "policy: Sometimes", "spec.policy must be one of"),
        (
            "ociRepository: {repository: registry.example/certs, tag: v1}",
            "rawChart: AAAA",
            "its chart cannot be read",
        ),
        ("kind: Shoot", "kind: [Shoot", "line"),
    ] {
        let output = offline(&["import", "-"], &GARDEN.replace(from, to)).await;
        assert!(output.stdout.is_empty());
        mentions(&failed(output, 1), &["standard input", says]);
    }
    mentions(&failed(offline(&["import", "-"], "").await, 1), &["nothing to import"]);
}

#[tokio::test]
async fn plan_compares_with_the_installations_among_the_files_and_refuses_a_typo() {
    let object = |kind: &str, name: &str, spec: &Value| {
        format!(
            "---\n{}\n",
            json!({"apiVersion": "sower.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
        )
    };
    let hub = |names: [&str; 3], changed: &str| {
        let registrations = names.map(|name| {
            let resources = if name == changed { json!([{"kind": "A", "type": "a"}]) } else { json!([]) };
            object("Registration", name, &json!({"policy": "Always", "resources": resources}))
        });
        object("Seed", "eu", &json!({})) + &registrations.concat()
    };
    let mut files = hub(["a", "b", "d"], "b");
    for mut spec in plan(&hub(["a", "b", "c"], "")).await["installations"].as_array().unwrap().clone() {
        spec.as_object_mut().unwrap().remove("action");
        files += &object("Installation", spec["name"].as_str().unwrap(), &spec);
    }
    let planned = plan(&files).await;
    let actions: Vec<_> = planned["installations"]
        .as_array()
        .unwrap()
        .iter()
        .map(|installation| &installation["action"])
        .collect();
    assert_eq!(actions, ["keep", "update", "delete", "create"]);
    let text = succeeded(offline(&["plan", "--offline", "-f", "-"], &files).await);
    mentions(
        &text,
        &["Registration d", "nothing wants it", "1 to create, 1 to update, 1 to delete, 1 to keep"],
    );

    for (wrong, says) in [
        (files.replace("policy", "polcy"), "Registration a: there is no field spec.polcy"),
        (files.clone() + &object("Seed", "eu", &json!({"namespace": "other"})), "with other content"),
        (GARDEN.to_owned(), "`sower import`"),
    ] {
        mentions(&failed(offline(&["plan", "--offline", "-f", "-"], &wrong).await, 1), &[says]);
    }
    failed(offline(&["plan", "--offline", "--diff", "-f", "-"], &files).await, 2);
}

#[tokio::test]
#[ignore = "needs SOWER_TEST_DATA"]
async fn kymas_samples_import_to_objects_that_the_hub_accepts_and_that_plan_as_kyma_would() {
    let rig = Rig::with_seeds(0).await;
    let import = async |files: &[&str]| {
        let paths: Vec<_> =
            files.iter().map(|file| data("samples/kyma").join(file).display().to_string()).collect();
        succeeded(offline(&[vec!["import"], paths.iter().map(String::as_str).collect()].concat(), "").await)
    };
    let applied = rig
        .hub
        .kubectl(&["apply", "--server-side", "--dry-run=server", "-f", "-"], &import(&[""]).await)
        .await;
    assert_eq!(succeeded(applied).lines().count(), 11);

    let seed = "---\n{apiVersion: sower.dev/v1alpha1, kind: Seed, metadata: {name: default-kyma}}";
    for (files, version) in [
        (&["kyma.yaml", "modulereleasemeta.yaml", "moduletemplate-versioned.yaml"], "1.0.5"),
        (
            &["kyma.yaml", "moduletemplate-fast-2024.yaml", "moduletemplate-regular-2024.yaml"],
            "1.1.1-e2e-test",
        ),
    ] {
        let planned = plan(&(import(files).await + seed)).await;
        let [module, default] = [1, 0].map(|place| &planned["installations"][place]);
        let (module, default) =
            if module["name"] == "template-operator" { (module, default) } else { (default, module) };
        assert_eq!([&module["release"]["version"], &module["namespace"]], [version, "kyma-system"]);
        assert_eq!(
            (&default["release"]["object"]["manifest"]["kind"], &planned["problems"]),
            (&json!("Sample"), &json!([]))
        );
    }
}

#[tokio::test]
async fn a_kyma_template_takes_its_channels_from_the_meta_that_comes_with_it() {
    let api = "apiVersion: operator.kyma-project.io/v1beta2";
    let template = format!(
        "{api}
kind: ModuleTemplate
metadata: {{name: m-1, namespace: kcp, labels: {{operator.kyma-project.io/beta: 'True'}}}}
spec:
  moduleName: m
  version: 1.0.0
  requiresDowntime: true
  descriptor:
    component:
      name: example.com/module/m
      version: 1.0.0
      repositoryContexts: [{{baseUrl: 'https://registry.example', subPath: team}}]
      resources: [{{name: raw-manifest, access: {{localReference: 'sha256:ab'}}}}]
---
"
    );
    let channels = "[{channel: fast, version: 1.0.0}, {channel: regular, version: 0.9.0}]";
    let meta = format!(
        "{api}\nkind: ModuleReleaseMeta\nmetadata: {{name: m}}\nspec: {{moduleName: m, channels: {channels}}}\n"
    );
    let output = offline(&["import", "-"], &(template.clone() + &meta)).await;
    mentions(
        &String::from_utf8_lossy(&output.stderr),
        &["spec.requiresDowntime", "that 0.9.0 is in channel regular"],
    );
    let objects = yaml::objects(&succeeded(output)).unwrap();
    let source = json!({"ref": "registry.example/team/component-descriptors/example.com/module/m:1.0.0", "layer": "sha256:ab"});
    assert_eq!(objects[0]["spec"]["source"]["oci"], source);
    assert_eq!(
        [&objects[1]["spec"]["channels"], &objects[1]["spec"]["audience"]],
        [&json!(["fast"]), &json!("Beta")]
    );

    let twin = template.replace("namespace: kcp", "namespace: other").replace("1.0.0", "2.0.0");
    mentions(&failed(offline(&["import", "-"], &(template + &twin)).await, 1), &["the same name"]);
}
