//! The `helm` of an Application's source.

use serde_json::{Value, json};

use super::Application;
use crate::import::{
    fields::Field,
    peers::{
        AddOn, Fleet,
        add_on::{Layer, parse_values, set_at, set_value},
        checkout::{Remote, join},
        symbol,
    },
};

/// A path with this in it is of no file, as is one in which Argo CD could not fill in a label.
const NONE: &str = "(none)";

impl Application<'_> {
    /// `folder` is that of a chart in Git. Files come first, then inline values, then parameters.
    pub(super) fn read_helm(
        &self,
        fleet: &mut Fleet,
        helm: &Field<'_>,
        folder: Option<(&Remote, &str)>,
        sources: &[Field<'_>],
        add_on: &mut AddOn,
    ) -> Result<(), String> {
        add_on.is_chart = true;
        add_on.name = symbol::untyped(helm.at("releaseName").text()?.unwrap_or(self.name()));
        // Without one, helm renders for its default.
        let namespace = add_on.namespace.get_or_insert_with(|| "default".to_owned()).clone();
        if helm.at("namespace").text()?.is_some_and(|it| it != namespace) {
            return Err(format!(
                "{} is not the destination's, and sower has one for both",
                helm.at("namespace").path()
            ));
        }
        helm.at("fileParameters")
            .refuse("sower reads no file into a single value; put its text into the values")?;
        if helm.at("skipCrds").flag()? == Some(true) {
            add_on.spec["skipCrds"] = true.into();
        }
        for (field, advice) in [
            ("kubeVersion", "a chart sees the seed's own version"),
            ("apiVersions", "a chart sees the seed's own APIs"),
            ("skipSchemaValidation", "sower checks values against the chart's schema; correct them"),
            (
                "passCredentials",
                "a login goes only to its own host; give the Secret a .dockerconfigjson with each",
            ),
        ] {
            add_on.pass_over(&helm.at(field), advice);
        }
        helm.at("version").take();
        helm.at("skipTests").take();

        let is_optional = helm.at("ignoreMissingValueFiles").flag()? == Some(true);
        let mut layers = Vec::new();
        for (place, written) in helm.at("valueFiles").texts()?.into_iter().enumerate() {
            // The chart's own defaults come first anyway.
            if place == 0 && folder.is_none() && written.trim_start_matches("./") == "values.yaml" {
                continue;
            }
            let (remote, mut path) = self.values_file(fleet, written, folder, sources, add_on)?;
            let mut entry = json!({"repository": fleet.git.repository(&remote, &mut add_on.notes)?});
            if is_optional {
                (path, entry["optional"]) = (symbol::with_default(&path, NONE), true.into());
            }
            entry["path"] = path.into();
            layers.push(Layer::From(entry));
        }
        let (object, text) = (helm.at("valuesObject"), helm.at("values"));
        let mut inline = match (object.map()?, text.text()?) {
            (object, Some(written)) if object.is_empty() => parse_values(written, text.path())?,
            (object, _) => Value::Object(object),
        };
        let mut parameters = helm.at("parameters").items()?;
        // helm takes all of `--set` before any of `--set-string`.
        parameters.sort_by_key(|it| it.at("forceString").take() == true);
        for parameter in parameters {
            let (path, value) =
                (parameter.at("name").required_text()?, parameter.at("value").text()?.unwrap_or_default());
            let value = self.with_environment(value, &namespace)?;
            if path.contains('[') && !layers.is_empty() {
                return Err(format!(
                    "the parameter {path} may change a list of a values file; \
                         write the whole list into the values"
                ));
            }
            set_at(
                &mut inline,
                path,
                if parameter.at("forceString").take() == true { value.into() } else { set_value(&value)? },
            )?;
        }
        layers.push(Layer::Inline(inline));
        add_on.set_values(layers, &mut fleet.secrets)
    }

    /// The repository and the path of one entry of `valueFiles`.
    fn values_file(
        &self,
        fleet: &mut Fleet,
        written: &str,
        folder: Option<(&Remote, &str)>,
        sources: &[Field<'_>],
        add_on: &mut AddOn,
    ) -> Result<(Remote, String), String> {
        if written.contains("://") || written.contains(['*', '?', '[']) {
            return Err("a values file is named by a URL or a pattern; name each file in Git".to_owned());
        }
        let (first, rest) = written.split_once('/').unwrap_or((written, ""));
        let referred = sources
            .iter()
            .find(|it| first.strip_prefix('$').is_some_and(|name| *it.at("ref").peek() == name));
        let namespace = add_on.namespace.clone().unwrap_or_default();
        match (referred, folder) {
            (Some(source), _) => {
                let path = join("", &self.with_environment(rest, &namespace)?)?;
                // One that is optional may be missing, and its neighbours tell as much of the repository.
                let all = sources
                    .iter()
                    .flat_map(|it| it.peek()["helm"]["valueFiles"].as_array().into_iter().flatten());
                let all: Vec<_> = all.filter_map(|it| it.as_str()?.strip_prefix(first)).collect();
                Ok((self.argo.remote(fleet, source, &all, add_on)?, path))
            }
            (None, Some((remote, folder))) => {
                let path = self.with_environment(written, &namespace)?;
                let path = join(if path.starts_with('/') { "" } else { folder }, &path)?;
                Ok((remote.clone(), path))
            }
            (None, None) => Err(format!(
                "the values file {written} is inside its chart; copy it to Git, and name it there"
            )),
        }
    }

    /// `text` with the variables of Argo CD's build environment.
    fn with_environment(&self, text: &str, namespace: &str) -> Result<String, String> {
        let known = [("ARGOCD_APP_NAME", self.name()), ("ARGOCD_APP_NAMESPACE", namespace)];
        let filled = text.split("$$").map(|part| {
            let fill = |part: String, (name, value): &(&str, &str)| {
                part.replace(&format!("${{{name}}}"), value).replace(&format!("${name}"), value)
            };
            let part = known.iter().rev().fold(part.to_owned(), fill);
            let has_variable = part
                .split('$')
                .skip(1)
                .any(|it| it.starts_with(|first: char| first.is_alphanumeric() || "{_".contains(first)));
            if has_variable {
                Err("it uses a variable of Argo CD's build environment; write out its value".to_owned())
            } else {
                Ok(part)
            }
        });
        Ok(filled.collect::<Result<Vec<_>, _>>()?.join("$"))
    }
}
