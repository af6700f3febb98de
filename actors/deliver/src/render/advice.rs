//! What a plan can find out about a release without a seed.

use serde_json::{Value, json};
use sower_proto::{ConditionReason, PackageRevisionSpec, Release, Values};

use super::{Content, RenderRequest, Rendered, Renderer, chart, run::Run, values};
use crate::{
    Failure, SecretNames,
    hook::{self, Hook},
    inventory_entry::Entry,
};

/// Each takes a run of helm.
const MOST_KEYS: usize = 5;
/// helm says these whatever the cluster is like.
const FOR_CERTAIN: [&str; 2] = ["don't meet the specifications of the schema", "parse error at"];

/// Whether `order`, which has failed so without its seed, would with it too.
pub fn fails_for_certain(
    revision: &PackageRevisionSpec,
    order: &RenderRequest<'_>,
    failure: &Failure,
) -> bool {
    let says = |words: &&str| failure.0.message.contains(words);
    let is_blind = || match Content::of(revision, order.release) {
        Ok(Content::Chart(_)) if says(&"requires kubeVersion") => !order.capabilities.version.is_empty(),
        Ok(Content::Chart(archive)) => {
            // A chart may run its values as templates.
            let values = json!(values::layers(revision, order.release, order.secret_values).ok()).to_string();
            !chart::asks_the_cluster(&archive) && !chart::OF_THE_CLUSTER.iter().any(|it| values.contains(it))
        }
        _ => true,
    };
    failure.is(ConditionReason::TooLarge)
        || (failure.is(ConditionReason::RenderFailed) && (FOR_CERTAIN.iter().any(says) || is_blind()))
}

impl Rendered {
    /// The hooks that run at `events`, in their order and in words.
    pub fn hooks_at(&self, events: &[&str]) -> Vec<String> {
        let (secret_names, mut hooks) = (SecretNames::default(), self.hooks.clone());
        secret_names.add(&self.secret_fields.names);
        hook::sort(&mut hooks);
        let hooks: Vec<_> = hooks
            .iter()
            .map(|manifest| Hook::new(Entry { id: manifest.id(), ..Entry::default() }, manifest))
            .collect();
        let at = |event: &&str| {
            let due = hooks.iter().filter(|hook| hook.events.iter().any(|due_event| due_event == event));
            due.map(|hook| format!("{event} {} {}", hook.entry.id.kind.kind, hook.entry.id.name))
                .collect::<Vec<_>>()
        };
        events.iter().flat_map(at).map(|name| secret_names.conceal(&name)).collect()
    }
}

/// The values that `release` gives its chart, besides those from Secrets.
pub fn written_values(revision: &PackageRevisionSpec, release: &Release) -> Values {
    let mut all = Values::default();
    values::layers(revision, release, &[]).into_iter().flatten().for_each(|layer| all.merge(&Values(layer)));
    all
}

/// A key of values that changes no object.
pub struct IdleKey {
    /// Its steps.
    pub path: Vec<String>,
    /// The keys that the chart has in its place, if it lacks this one.
    pub beside: Vec<String>,
}

impl Renderer {
    /// Those among the keys in which the values of `order` differ from `before`. Each is tried by a render without it.
    pub async fn idle_keys(
        &self,
        revision: &PackageRevisionSpec,
        order: &RenderRequest<'_>,
        before: &Values,
    ) -> Vec<IdleKey> {
        let Ok(Content::Chart(archive)) = Content::of(revision, order.release) else { return Vec::new() };
        let (now, defaults) = (written_values(revision, order.release), chart::default_values(&archive));
        let (given, mut keys) = (json!(now), Vec::<IdleKey>::new());
        // Whether a key of the chart has any effect may depend on the cluster.
        let tries_known = !before.is_empty() && !chart::asks_the_cluster(&archive);
        for path in before.differences(&now).into_iter().filter(|path| !at(&given, path).is_null()) {
            let lacks = |depth: &usize| {
                at(&defaults, &path[..*depth])
                    .as_object()
                    .is_some_and(|it| !it.is_empty() && !it.contains_key(path[*depth]))
            };
            // Without it, a key that switches something off may be as off as with it.
            let is_on =
                ![json!(false), json!(0), json!(""), json!([]), json!({})].contains(at(&given, &path));
            let (end, beside) = match (0..path.len()).find(lacks) {
                Some(depth) if is_on || !chart::mentions(&archive, path[depth]) => (
                    depth + 1,
                    at(&defaults, &path[..depth])
                        .as_object()
                        .into_iter()
                        .flat_map(|it| it.keys().cloned())
                        .collect(),
                ),
                None if is_on && tries_known => (path.len(), Vec::new()),
                _ => continue,
            };
            let path: Vec<_> = path[..end].iter().map(|step| (*step).to_owned()).collect();
            keys.extend(keys.iter().all(|it| it.path != path).then_some(IdleKey { path, beside }));
        }
        keys.sort_by_key(|it| it.beside.is_empty());
        keys.truncate(MOST_KEYS);
        let render = async |release: &Release| {
            Run {
                helm: &self.helm,
                revision,
                order: &RenderRequest { release, ..*order },
                lookup_proxy: None,
            }
            .render()
            .await
            .ok()
        };
        let Some(with) = (if keys.is_empty() { None } else { render(order.release).await }) else {
            return Vec::new();
        };
        let mut idle = Vec::new();
        for key in keys {
            let (mut release, unset) = (
                order.release.clone(),
                key.path.iter().rev().fold(Value::Null, |below, step| json!({step: below})),
            );
            release.seed_values.merge(&Values(unset.as_object().cloned().unwrap_or_default()));
            idle.extend((render(&release).await.as_ref() == Some(&with)).then_some(key));
        }
        idle
    }
}

fn at<'a>(values: &'a Value, path: &[&str]) -> &'a Value {
    path.iter().fold(values, |parent, key| &parent[key])
}
