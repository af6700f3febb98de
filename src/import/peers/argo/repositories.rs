//! The repositories that an Application reads, with the logins that Argo CD has for them.

use serde_json::{Value, json};

use super::{Argo, clusters::secret_type};
use crate::import::{
    fields::Field,
    peers::{
        AddOn, Fleet,
        add_on::chart_source,
        checkout::Remote,
        secrets::{self, Data},
    },
};

impl Argo<'_> {
    /// The name of a Secret with the login for `url`: its own, or else that for the longest start of it.
    fn login(&self, fleet: &mut Fleet, url: &str, notes: &mut Vec<String>) -> Option<String> {
        let plain = |url: &str| {
            url.trim_start_matches("oci://").trim_end_matches('/').trim_end_matches(".git").to_lowercase()
        };
        let fitting = self.objects.iter().filter_map(|secret| {
            let data = secrets::data(&secret.value);
            let own = plain(data.get("url")?);
            let is_exact = secret_type(secret)? == "repository" && own == plain(url);
            let fits = is_exact || (secret_type(secret)? == "repo-creds" && plain(url).starts_with(&own));
            let has_login = ["password", "sshPrivateKey", "githubAppPrivateKey"]
                .iter()
                .any(|key| data.contains_key(*key));
            (fits && has_login).then_some(((is_exact, own.len()), secret, data))
        });
        let (_, secret, data) = fitting.max_by_key(|it| it.0)?;
        let renamed = [("username", "username"), ("password", "password"), ("sshPrivateKey", "identity")];
        let login: Data = renamed
            .iter()
            .filter_map(|(from, to)| Some(((*to).to_owned(), data.get(*from)?.clone())))
            .collect();
        let is_ssh = login.contains_key("identity");
        let usable = Some(login).filter(|it| !it.is_empty() && !secrets::is_encrypted(&secret.value));
        let name = fleet.secrets.add(
            secret.name(),
            usable,
            "a username and a password, or for SSH an identity and known_hosts",
        );
        notes.extend(is_ssh.then(|| {
            format!(
                "add the server's keys to the Secret {name}, as known_hosts; \
             Argo CD has them in argocd-ssh-known-hosts-cm"
            )
        }));
        Some(name)
    }

    pub(super) fn chart(
        &self,
        fleet: &mut Fleet,
        url: &str,
        name: &str,
        version: &str,
    ) -> Result<Value, String> {
        let mut source = chart_source(url, name, version)?;
        self.login(fleet, url, &mut Vec::new()).inspect(|it| source["pullSecret"] = (**it).into());
        Ok(source)
    }

    /// The Git repository of `source`, in which it reads one of `paths`.
    pub(super) fn remote(
        &self,
        fleet: &mut Fleet,
        source: &Field<'_>,
        paths: &[&str],
        add_on: &mut AddOn,
    ) -> Result<Remote, String> {
        let (url, revision) = (source.at("repoURL"), source.at("targetRevision"));
        let mut settle = |field: &Field<'_>, meaning: &str| {
            let written = field.text()?.unwrap_or_default();
            let settled = self.clusters.settle(written, &add_on.seeds)?;
            if settled.as_deref() != Some(written) {
                let meaning =
                    if settled.is_some() { "what the clusters among the files have" } else { meaning };
                let key = field.path().rsplit('.').next().unwrap_or_default();
                add_on.notes.push(format!(
                    "{key} {written} is taken to be {meaning}, for all clusters; check repositories.yaml"
                ));
            }
            Ok::<_, String>(settled.unwrap_or_default())
        };
        let (url, revision) = (settle(&url, "this checkout")?, settle(&revision, "the default branch")?);
        let more = json!({"ref": fleet.git.reference(&revision)?, "secretName": self.login(fleet, &url, &mut add_on.notes)});
        Ok(Remote { is_checkout: url.is_empty() || fleet.git.is_checkout(&url, paths), url, more })
    }
}
