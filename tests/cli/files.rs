//! The one reader of files.

use serde_json::{Value, json};

use crate::rig::{Rig, failed, mentions, offline, succeeded, write_files};

const SCALARS: &str = "yes Yes yEs y N no on oN OFF true tRue ~ null Null nULL = << 0644 0o644 0O7 0x1F 0X1f 0b11 -0b11 089 0_8 -017 +12 1_000 1__0 _1
    1e3 1E+3 1.0 1.5 .5 -.5 +.5 1. 1_0.5 1e-7 1e6 123456.5 1234567.5 0.00001 1e21 1e400 1e .e1 . 0x 0x1.8 1:30 12:30:45 1,000 inf -inf +nan
    2001-01-02 2001-01-02T03:04:05Z 1.2.3 9223372036854775807 9223372036854775808 18446744073709551616 -0 -0.0 00 ._5 .5_5 ٣";
const SHAPES: [&str; 16] = [
    "!!str 12",
    "!!int '12'",
    "!!float 12",
    "!!bool yes",
    "!!null ''",
    "!!binary aGk=",
    "!own 12",
    "'yes'",
    "\"\\x41\\u00e9\\t\"",
    "{a: 1, a: 2}",
    "{base: &base {a: 1, b: 1}, own: {<<: *base, b: 2}}",
    "{own: {b: 2, <<: {a: 1, b: 1}}}",
    "{own: {<<: [{a: 1}, {a: 2, b: 2}]}, '<<': 1}",
    "[&key yes, {*key : *key}]",
    "|+\n    kept\n\n",
    ">-\n    folded\n    text\n",
];

/// What kubectl and sower each make of `spec`, if they take it.
async fn both(rig: &Rig, spec: &str) -> [Option<Value>; 2] {
    let text = format!("apiVersion: a.io/v1\nkind: A\nmetadata:\n  name: a\nspec:\n{spec}\n");
    let theirs = rig.hub.kubectl(&["label", "--local", "-f", "-", "a=b", "-o=json"], &text).await;
    // Both as JSON text, as that is what a server gets.
    let ours = sower_deliver::yaml::objects(&text).ok().map(|objects| objects[0]["spec"].clone());
    [serde_json::from_slice::<Value>(&theirs.stdout).ok().map(|object| object["spec"].clone()), ours].map(
        |read| {
            read.map(|spec| {
                sower_deliver::yaml::documents(&json!({"it": spec}).to_string()).unwrap().remove(0)
            })
        },
    )
}

#[tokio::test]
async fn scalars_keys_and_merges_mean_what_they_mean_to_kubectl() {
    let rig = Rig::idle().await;
    let values = SCALARS.split_whitespace().chain(SHAPES).map(|scalar| format!("  value: {scalar}"));
    let keys = SCALARS
        .split_whitespace()
        .filter(|scalar| !scalar.starts_with("9223372036854775808"))
        .map(|scalar| format!("  {scalar}: key"));
    let refused = [
        "  a: .inf",
        "  a: .nan",
        "  a: !!int x",
        "  a: {<<: 1}",
        "  a: *absent",
        "  [a]: b",
        "  a: &a [*a]",
    ]
    .map(str::to_owned);
    let (mut differences, mut taken) = (Vec::new(), 0);
    for spec in values.chain(keys).chain(refused) {
        let [theirs, ours] = both(&rig, &spec).await;
        taken += usize::from(theirs.is_some());
        differences
            .extend((theirs != ours).then(|| format!("{spec}: {theirs:?} to kubectl, {ours:?} to sower")));
    }
    assert_eq!((differences, taken > 120), (vec![], true));
}

#[tokio::test]
async fn every_form_of_a_file_gives_the_same_to_each_command() {
    let seed = |name| json!({"apiVersion": "kubermatic.k8c.io/v1", "kind": "Seed", "metadata": {"name": name}, "spec": {"location": "Zürich"}});
    let yaml = "---\n# note\n---\napiVersion: kubermatic.k8c.io/v1\nkind: Seed\nmetadata: {name: a}\nspec: {location: Zürich}\n---\n---\n\
        kind: List\nitems:\n- {apiVersion: kubermatic.k8c.io/v1, kind: Seed, metadata: {name: b, <<: &none {}}, spec: {<<: [*none, {location: Zürich}]}}\n";
    let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{yaml}").encode_utf16().flat_map(unit).collect();
    let forms: [Vec<u8>; 7] = [
        yaml.into(),
        format!("\u{feff}{}", yaml.replace('\n', "\r\n")).into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        format!("{:#}", json!({"kind": "List", "items": [seed("a"), seed("b")]})).replace("  ", "\t").into(),
        format!("{}\n{}", seed("a"), seed("b")).into(),
        format!("{}\n---\n{}", seed("a"), seed("b")).into(),
    ];
    let folder = tempfile::tempdir().unwrap();
    let expected = succeeded(offline(&["import", "-"], yaml).await);
    assert_eq!(expected.matches("location: Zürich").count(), 2);
    for (place, form) in forms.into_iter().enumerate() {
        let own = write_files(
            &folder.path().join(place.to_string()),
            &[("a/.hidden.yaml", "["), ("README.md", "[")],
        );
        std::fs::write(own.join("a/seeds.yaml"), form).unwrap();
        let own = own.to_str().unwrap();
        assert_eq!(succeeded(offline(&["import", own], "").await), expected, "form {place}");
        // A second file, as the two are joined.
        write_files(own.as_ref(), &[("b.json", &seed("c").to_string())]);
        let package: Value =
            succeeded(offline(&["package", "app", own, "-o=json"], "").await).parse().unwrap();
        let manifests =
            sower_deliver::yaml::objects(package["spec"]["source"]["manifests"].as_str().unwrap());
        assert_eq!(json!(manifests.unwrap()), json!([seed("a"), seed("b"), seed("c")]), "form {place}");
    }
}

#[tokio::test]
async fn a_mistyped_field_or_kind_is_named_with_its_line_and_a_suggestion() {
    let head = "# note\napiVersion: sower.dev/v1alpha1\n";
    for (rest, words) in [
        (
            "kind: Seed\nmetadata:\n  name: a\nspec:\n  overrides:\n  - name: b\n    revison: c",
            ["line 9", "spec.overrides[0].revison; did you mean revision?"],
        ),
        ("kind: Seed\nmetadata:\n  name: a\n  lables: {}", ["line 6", "did you mean labels?"]),
        ("kind: Seed\nmetadata: {name: a}\nsepc: {}", ["line 5", "did you mean spec?"]),
        ("kind: Pakage\nmetadata: {name: a}", ["line 3", "did you mean Package?"]),
        ("kind: Seed\nmetadata:\n  name: a\n  labels:\n    a.io/b: yes", ["line 7", "put it in quotes"]),
    ] {
        let error = failed(offline(&["plan", "--offline", "-f", "-"], &format!("{head}{rest}")).await, 1);
        mentions(&error, &[&["standard input"], &words[..]].concat());
    }
}
