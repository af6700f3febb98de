//! Where the chart of a HelmRelease comes from.

use serde_json::{Value, json};

use super::{Applied, Flux};
use crate::import::{
    fields::Field,
    peers::{
        AddOn, Fleet,
        add_on::{Layer, chart_source},
        checkout::join,
        kind, text,
    },
};

const LOGIN: &str = "a username and a password";
const AUTHORITY: &str = "a ca.crt";

impl Flux {
    /// Sets the source of `add_on`, and gives the chart's further values files.
    pub(super) fn read_chart(
        &self,
        fleet: &mut Fleet,
        release: &Applied,
        spec: &Field<'_>,
        add_on: &mut AddOn,
    ) -> Result<Vec<Layer>, String> {
        let reference = spec.at("chartRef").take();
        if reference.is_null() {
            spec.at("chart.metadata").take();
            return self.read_chart_spec(fleet, release, &spec.at("chart.spec"), add_on);
        }
        let source = self.source(reference, release)?;
        let own = Field::root(&source.value).at("spec");
        match text(reference, "/kind") {
            "HelmChart" => return self.read_chart_spec(fleet, source, &own, add_on),
            "OCIRepository" => {}
            other => {
                return Err(format!("sower reads no chart from a {other}; name it where that has it from"));
            }
        }
        own.at("ref.semverFilter").refuse("sower filters no tags; narrow the range")?;
        let [digest, range, tag] = ["digest", "semver", "tag"].map(|key| own.at("ref").at(key).text());
        let mut helm = match (digest?.or(range?), own.at("url").required_text()?) {
            (Some(version), url) => chart_source(url, "", version)?,
            (None, url) => {
                json!({"oci": format!("{}:{}", text(&chart_source(url, "", "")?, "/oci"), tag?.unwrap_or("latest"))})
            }
        };
        self.read_access(fleet, source, &own, &mut helm, add_on)?;
        self.read_verify(fleet, source, &own.at("verify"), &mut helm)?;
        add_on.spec["source"]["helm"] = helm;
        add_on.notes.push(
            "Flux adds the digest of an OCIRepository to the chart's version, and sower does not; \
             if `sower plan --diff` shows only labels \
             with that version, set `adopt: Always`, which restarts the pods that have them"
                .to_owned(),
        );
        Ok(Vec::new())
    }

    fn source(&self, reference: &Value, from: &Applied) -> Result<&Applied, String> {
        let (kind, name) = (text(reference, "/kind"), text(reference, "/name"));
        let source = self.find(kind, reference, from).ok_or_else(|| {
            format!("{kind} {name} is not among the files, or is in another namespace; import it too")
        })?;
        source.check(&[]).map(|()| source)
    }

    fn read_chart_spec(
        &self,
        fleet: &mut Fleet,
        from: &Applied,
        chart: &Field<'_>,
        add_on: &mut AddOn,
    ) -> Result<Vec<Layer>, String> {
        let (name, version) =
            (chart.at("chart").required_text()?, chart.at("version").text()?.unwrap_or_default());
        let reference = chart.at("sourceRef").take();
        let is_optional = chart.at("ignoreMissingValuesFiles").flag()? == Some(true);
        let files: Vec<_> =
            chart.at("valuesFile").text()?.into_iter().chain(chart.at("valuesFiles").texts()?).collect();
        let is_in_git = reference["kind"] == "GitRepository";
        // They take the place of the chart's own values, which sower always has first.
        let own = join(if is_in_git { name } else { "" }, "values.yaml")?;
        let more = match files.split_first() {
            None => &[],
            Some((first, more)) if join("", first)? == own && (is_in_git || more.is_empty()) => more,
            _ => {
                return Err("its valuesFiles are inside its chart, or replace the \
                 chart's own values; put them into `values`"
                    .to_owned());
            }
        };
        add_on.pass_over(
            &chart.at("interval"),
            "sower looks for a new version every 10 minutes; the source's `interval` changes that",
        );
        let follows_commits = chart.at("reconcileStrategy").text()? == Some("Revision");
        if is_in_git {
            let remote = self.remote(fleet, reference, from, name)?;
            let repository = fleet.git.repository(&remote, &mut add_on.notes)?;
            add_on.spec["source"]["git"] = json!({"repository": repository, "path": join("", name)?});
            add_on.notes.push(
                match follows_commits {
                    true => {
                        "Flux adds the commit to the chart's version, and sower does not; \
                     `sower plan --diff` shows the labels that have it"
                    }
                    false => {
                        "Flux releases a chart in Git when its version changes, and sower \
                     at any change to its files; commit with care"
                    }
                }
                .to_owned(),
            );
            let entry = |path: &&str| {
                let mut entry = json!({"repository": repository, "path": join("", path)?});
                is_optional.then(|| entry["optional"] = true.into());
                Ok(Layer::From(entry))
            };
            return more.iter().map(entry).collect();
        }
        if reference["kind"] != "HelmRepository" {
            return Err(format!(
                "sower reads no chart from a {}; publish it to a registry",
                text(reference, "/kind")
            ));
        }
        let source = self.source(reference, from)?;
        let own = Field::root(&source.value).at("spec");
        let mut helm = chart_source(own.at("url").required_text()?, name, version)?;
        self.read_access(fleet, source, &own, &mut helm, add_on)?;
        self.read_verify(fleet, from, &chart.at("verify"), &mut helm)?;
        add_on.spec["source"]["helm"] = helm;
        Ok(Vec::new())
    }

    fn read_access(
        &self,
        fleet: &mut Fleet,
        source: &Applied,
        spec: &Field<'_>,
        helm: &mut Value,
        add_on: &mut AddOn,
    ) -> Result<(), String> {
        self.secret(fleet, &spec.at("secretRef"), source, LOGIN)?
            .inspect(|it| helm["pullSecret"] = (**it).into());
        self.secret(fleet, &spec.at("certSecretRef"), source, AUTHORITY)?
            .inspect(|it| helm["caSecret"] = (**it).into());
        if spec.at("insecure").flag()? == Some(true) {
            helm["plainHttp"] = true.into();
        }
        let mut own = AddOn::default();
        if spec.at("provider").text()? != Some("generic") {
            own.pass_over(&spec.at("provider"), "run sower with --cloud-identity");
        }
        own.pass_over(&spec.at("serviceAccountName"), "give the source a pullSecret");
        own.pass_over(&spec.at("suspend"), "sower follows the source; name an exact version to stay");
        own.pass_over(
            &spec.at("interval"),
            "sower looks for a new version in a range every 10 minutes, and \
             fetches a tag once; the source's `interval` changes that",
        );
        for field in ["type", "layerSelector", "verify", "ref", "timeout"] {
            spec.at(field).take();
        }
        own.note_unread(spec, &[])?;
        add_on.notes.extend(own.notes.iter().map(|note| format!("of its {}, {note}", kind(&source.value).1)));
        Ok(())
    }

    /// An add-on that would lose its check of signatures is left out.
    fn read_verify(
        &self,
        fleet: &mut Fleet,
        from: &Applied,
        verify: &Field<'_>,
        helm: &mut Value,
    ) -> Result<(), String> {
        if verify.take().is_object() {
            let keys = self
                .secret(fleet, &verify.at("secretRef"), from, "cosign's public keys")?
                .filter(|_| verify.peek()["provider"] != "notation");
            helm["verify"]["secretName"] = keys
                .ok_or(
                    "it is verified without a cosign key; write its Package with \
                     `verify.keyless`, which needs a trusted root",
                )?
                .into();
        }
        Ok(())
    }
}
