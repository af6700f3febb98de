//! The values of a HelmRelease. Those of `valuesFrom` come first, and inline values win.

use serde_json::{Value, json};
use sower_deliver::git::Node;

use super::{Applied, Flux};
use crate::import::{
    fields::Field,
    peers::{
        AddOn, Fleet,
        add_on::{Layer, parse_values, secret_values, set_at, set_value},
        checkout::below,
        secrets,
    },
};

impl Flux {
    /// `layers` are the chart's own files.
    pub(super) fn read_values(
        &self,
        fleet: &mut Fleet,
        release: &Applied,
        spec: &Field<'_>,
        mut layers: Vec<Layer>,
        add_on: &mut AddOn,
    ) -> Result<(), String> {
        let mut inline = Value::Object(spec.at("values").map()?);
        for reference in spec.at("valuesFrom").items()? {
            if let Some(path) = reference.at("targetPath").text()? {
                if path.contains('[') {
                    return Err(format!(
                        "{}: sower sets no single item of a list; write the whole list",
                        reference.path()
                    ));
                }
                // Such a value wins over the inline one too.
                let steps: Vec<_> =
                    path.replace("\\.", "\0").split('.').map(|it| it.replace('\0', ".")).collect();
                if let Some((last, above)) = steps.split_last() {
                    above
                        .iter()
                        .try_fold(&mut inline, |map, key| map.get_mut(key))
                        .and_then(|it| it.as_object_mut()?.remove(last));
                }
            }
            layers.push(self.layer(fleet, release, &reference, add_on)?);
        }
        layers.push(match release.secret_at.is_empty() {
            true => Layer::Inline(inline),
            false => Layer::From(secret_values(
                &self.secret_name(release, &format!("{}-values", release.name()))?,
                &inline,
                &mut fleet.secrets,
            )?),
        });
        add_on.set_values(layers, &mut fleet.secrets)
    }

    /// Each cluster has had a Secret of its own under one name.
    fn secret_name(&self, release: &Applied, name: &str) -> Result<String, String> {
        Ok(format!("{}-{name}", self.target(release)?.0))
    }

    fn layer(
        &self,
        fleet: &mut Fleet,
        release: &Applied,
        reference: &Field<'_>,
        add_on: &mut AddOn,
    ) -> Result<Layer, String> {
        let (kind, name) = (reference.at("kind").required_text()?, reference.at("name").required_text()?);
        let (key, path) =
            (reference.at("valuesKey").text()?.unwrap_or("values.yaml"), reference.at("targetPath").text()?);
        let (is_optional, title) = (
            reference.at("optional").flag()? == Some(true),
            format!("{kind} {}/{name}", release.namespace()),
        );
        let (source, own_name) = (
            self.find(kind, reference.peek(), release).filter(|it| it.lacks.is_none()),
            self.secret_name(release, name)?,
        );
        let Some((source, mut data)) = source.zip(secrets::readable(source.map(|it| &it.value))) else {
            let place = path.map(|it| format!(", as the value {it}")).unwrap_or_default();
            let content = format!("the key values.yaml, which has what {title} has under {key}{place}");
            // Even if it is optional there: while it is missing here, values that the cluster has would be lost.
            let otherwise = if is_optional { ", or nothing if there is none" } else { "" };
            return Ok(Layer::From(
                json!({"secretName": fleet.secrets.add(&own_name, None, &(content + otherwise))}),
            ));
        };
        let Some(text) = data.remove(key) else {
            return if is_optional {
                Ok(Layer::Inline(json!({})))
            } else {
                Err(format!("{title} has no key {key}"))
            };
        };
        let mut values = json!({});
        match (path, ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote)))
        {
            (Some(path), Some(quoted)) => set_at(&mut values, path, quoted.into())?,
            (Some(_), None) if text.contains([',', '\\']) => {
                return Err(format!("Helm would split or unescape {key} of {title}; put it in quotes"));
            }
            (Some(path), None) => set_at(&mut values, path, set_value(&text)?)?,
            (None, _) => values = parse_values(&text, &title)?,
        }
        if kind == "Secret" || !source.secret_at.is_empty() {
            return secret_values(&own_name, &values, &mut fleet.secrets).map(Layer::From);
        }
        Ok(self
            .file_with(fleet, source, &text, add_on)
            .filter(|_| path.is_none())
            .map_or(Layer::Inline(values), Layer::From))
    }

    /// The entry of `valuesFrom` for the file in Git that a generator has made `config_map` of: the only one with that `text`.
    fn file_with(
        &self,
        fleet: &mut Fleet,
        config_map: &Applied,
        text: &str,
        add_on: &mut AddOn,
    ) -> Option<Value> {
        let (remote, folder) = self.builds.get(&config_map.parent?)?.as_ref().ok()?.folder.as_ref()?;
        let only_in = |folder: &str| {
            let mut same = below(&fleet.git.files, folder)
                .filter(|it| matches!(it.1, Node::File(content) if content == text));
            same.next()
                .filter(|_| same.next().is_none())
                .map(|it| format!("{folder}/{}", it.0).trim_start_matches('/').to_owned())
        };
        let path = only_in(folder).or_else(|| only_in("")).filter(|_| !text.contains("${seed."))?;
        Some(json!({"repository": fleet.git.repository(remote, &mut add_on.notes).ok()?, "path": path}))
    }
}
