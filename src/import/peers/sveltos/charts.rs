//! The `helmCharts` of a profile.

use serde_json::json;

use super::{Profile, fill};
use crate::import::{
    fields::Field,
    peers::{
        AddOn, Fleet, Named,
        add_on::{Layer, chart_source, parse_values, secret_values},
        checkout::join,
        secrets, symbol, text,
    },
};

impl Profile<'_> {
    /// Sveltos installs them in their order, so each depends on the one before.
    pub(super) fn read_charts(
        &self,
        fleet: &mut Fleet,
        spec: &Field<'_>,
        shared: &AddOn,
    ) -> Result<Vec<Named<AddOn>>, String> {
        let (mut all, mut before) = (Vec::new(), None);
        for chart in spec.at("helmCharts").items()? {
            let name = chart.at("releaseName").required_text()?;
            if chart.at("helmChartAction").text()? == Some("Uninstall") {
                fleet.report.note(
                    &self.object.place,
                    &format!(
                        "it uninstalls {name}, and sower removes only what it \
                     has installed; let Sveltos finish that"
                    ),
                );
            } else {
                let mut converted = self.read_chart(fleet, &chart, shared.clone());
                if let Ok(add_on) = &mut converted {
                    add_on.extend("dependsOn", before.replace(json!(add_on.name)));
                    if let Some((name, Err(_))) = all.last() {
                        add_on.notes.push(format!(
                            "it no longer waits for {name}, which is left out; add \
                             that to `dependsOn` once it is here"
                        ));
                    }
                }
                all.push((name.to_owned(), converted));
            }
            chart.take();
        }
        Ok(all)
    }

    fn read_chart(&self, fleet: &mut Fleet, chart: &Field<'_>, mut add_on: AddOn) -> Result<AddOn, String> {
        let filled = |key: &str| fill(chart.at(key).text()?.unwrap_or_default());
        (add_on.name, add_on.namespace) =
            (filled("releaseName")?, Some(fill(chart.at("releaseNamespace").required_text()?)?));
        let (url, name, alias) = (
            fill(chart.at("repositoryURL").required_text()?)?,
            filled("chartName")?,
            filled("repositoryName")?,
        );
        let version = filled("chartVersion")?;
        if let Some(address) = url.strip_prefix("gitrepository://") {
            let [namespace, source, path] = address.splitn(3, '/').collect::<Vec<_>>()[..] else {
                return Err("a repositoryURL in Git must have a namespace, a name and a path".to_owned());
            };
            let remote = self.remote(
                fleet,
                &json!({"kind": "GitRepository", "namespace": namespace, "name": source}),
                path,
            )?;
            let repository = fleet.git.repository(&remote, &mut add_on.notes)?;
            add_on.spec["source"]["git"] = json!({"repository": repository, "path": join("", path)?});
        } else if !["http://", "https://", "oci://"].iter().any(|it| url.starts_with(it)) {
            return Err(
                "sower reads a chart from a chart repository, a registry or Git; publish it there".to_owned()
            );
        } else {
            let mut helm = match name.starts_with("oci://") {
                true => chart_source(&name, "", &version)?,
                false => {
                    chart_source(&url, name.strip_prefix(&format!("{alias}/")).unwrap_or(&name), &version)?
                }
            };
            let access = chart.at("registryCredentialsConfig");
            access.at("insecureSkipTLSVerify").refuse("sower checks each certificate; give it a ca")?;
            for (from, to, content) in [
                ("credentials", "pullSecret", "a .dockerconfigjson, or a username and a password"),
                ("ca", "caSecret", "a ca.crt"),
            ] {
                let mut reference = access.at(from).take().clone();
                if reference.is_object() {
                    reference["kind"] = "Secret".into();
                    let data = secrets::readable(self.find(&reference).ok().map(|it| &it.value));
                    helm[to] = fleet.secrets.add(text(&reference, "/name"), data, content).into();
                }
            }
            access.at("plainHTTP").flag()?.filter(|it| *it).inspect(|_| helm["plainHttp"] = true.into());
            add_on.spec["source"]["helm"] = helm;
        }
        let mut layers = vec![Layer::Inline(parse_values(&filled("values")?, chart.at("values").path())?)];
        for reference in chart.at("valuesFrom").items()? {
            let source = self.find(reference.take())?;
            for text in self.texts(source)? {
                let values = parse_values(&text, &format!("{} {}", source.kind().1, source.name()))?;
                layers.push(match source.kind().1 {
                    "Secret" => Layer::From(secret_values(source.name(), &values, &mut fleet.secrets)?),
                    _ => Layer::Inline(values),
                });
            }
        }
        add_on.set_values(layers, &mut fleet.secrets)?;
        read_options(&chart.at("options"), &mut add_on)?;
        add_on.name = symbol::untyped(&add_on.name);
        add_on.note_unread(chart, &["spec"]).map(|()| add_on)
    }
}

fn read_options(options: &Field<'_>, add_on: &mut AddOn) -> Result<(), String> {
    for field in [
        "disableHooks",
        "installOptions.disableHooks",
        "upgradeOptions.disableHooks",
        "uninstallOptions.disableHooks",
    ] {
        options.at(field).refuse("sower would run them; delete them by a patch of the Package")?;
    }
    for field in ["reuseValues", "resetThenReuseValues"] {
        options.at("upgradeOptions").at(field).refuse(
            "its values are those of earlier releases too; copy `helm get values` into it, and take that out",
        )?;
    }
    if options.at("skipCRDs").flag()? == Some(true) {
        add_on.spec["skipCrds"] = true.into();
    }
    if options.at("uninstallOptions.deletionPropagation").text()? == Some("orphan") {
        add_on.orphan();
    }
    add_on.pass_over(&options.at("atomic"), "give the Package a `rollout` to roll back");
    add_on.notes.extend(options.left().iter().map(|path| {
        format!("{path} is not carried over: sower delivers without helm; nothing is to be done")
    }));
    options.take();
    Ok(())
}
