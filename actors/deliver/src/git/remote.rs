//! How `git` is run for one Repository. No login is in an argument or a URL, and nothing is read from the machine's
//! own configuration.

use base64::{Engine, prelude::BASE64_STANDARD};
use sower_proto::{RepositorySpec, stalled};
use tracing::Instrument;

use super::complaint;
use crate::{
    Failure,
    fetch::SecretData,
    launcher,
    limits::Limit,
    program::{self, Ended, Workspace},
    yaml,
};

const SSH_OPTIONS: &str = "BatchMode yes
StrictHostKeyChecking yes
UpdateHostKeys no
CheckHostIP no
UserKnownHostsFile known_hosts
GlobalKnownHostsFile /dev/null
IdentityFile identity
IdentitiesOnly yes
IdentityAgent none
PreferredAuthentications publickey
";

/// A repository's server, and the login for it.
pub struct Remote {
    pub(super) spec: RepositorySpec,
    pub(super) workspace: Workspace,
    variables: Vec<(String, String)>,
    /// What no message may quote.
    secrets: Vec<String>,
}

impl Remote {
    /// `login` and `authority` are the Secrets that `spec` names. It asks no server.
    pub fn new(
        spec: &RepositorySpec,
        login: Option<&SecretData>,
        authority: Option<&SecretData>,
    ) -> Result<Self, Failure> {
        let (workspace, url) = (Workspace::new("git")?, &*spec.url);
        let protocol = protocol(url, spec.plain_http).map_err(unfit)?;
        let field = |key: &str| {
            let text =
                login.and_then(|data| yaml::text(data.get(key)?).ok()).filter(|text| !text.trim().is_empty());
            let all = if protocol == "ssh" { "identity and known_hosts" } else { "username and password" };
            text.ok_or_else(|| {
                unfit(format!("for this URL, secretName must name a Secret with {all}; there is no {key}"))
            })
        };
        let mut config = vec![("remote.origin.url", url.to_owned()), ("fetch.unpackLimit", "1".into())];
        let mut variables =
            vec![("GIT_ALLOW_PROTOCOL", protocol.to_owned()), ("GIT_TERMINAL_PROMPT", "0".into())];
        let mut secrets = Vec::new();
        if protocol == "ssh" {
            for key in ["identity", "known_hosts"] {
                // ssh takes no key with Windows' line ends, or without the last.
                workspace.write(key, (field(key)?.trim().replace('\r', "") + "\n").as_bytes())?;
            }
            workspace.write(launcher::SSH_CONFIG, SSH_OPTIONS.as_bytes())?;
            variables.extend(launcher::ssh_for_git().into_iter().chain([("GIT_SSH_VARIANT", "ssh".into())]));
        } else if login.is_some() {
            let (user, password) = (field("username")?, field("password")?);
            let token = BASE64_STANDARD.encode(format!("{}:{}", user.trim(), password.trim()));
            // git would send this header wherever a redirect leads.
            config.push(("http.extraHeader", format!("Authorization: Basic {token}")));
            config.push(("http.followRedirects", "false".into()));
            secrets = vec![token, password.trim().to_owned()];
        }
        if let Some(authority) = authority {
            let pem = authority
                .get("ca.crt")
                .ok_or_else(|| unfit("the caSecret needs PEM certificates in ca.crt"))?;
            workspace.write("ca.crt", pem)?;
            config.push(("http.sslCAInfo", workspace.path().join("ca.crt").display().to_string()));
        }
        config.extend([
            ("maintenance.auto", "false".into()),
            ("gpg.ssh.allowedSignersFile", "allowed_signers".into()),
        ]);
        variables
            .extend([("GIT_CONFIG_NOSYSTEM", "1".into()), ("GIT_CONFIG_COUNT", config.len().to_string())]);
        // Named, so that git never takes a repository above the folder for its own.
        variables.push(("GIT_DIR", "git".into()));
        let numbered = config.into_iter().enumerate().flat_map(|(place, (key, value))| {
            [
                (format!("GIT_CONFIG_KEY_{place}"), key.to_owned()),
                (format!("GIT_CONFIG_VALUE_{place}"), value),
            ]
        });
        let variables =
            variables.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(numbered).collect();
        Ok(Self { spec: spec.clone(), workspace, variables, secrets })
    }

    /// Runs git, and gives its output or its complaint.
    pub(super) async fn try_git(
        &self,
        arguments: &[&str],
        input: &[u8],
        limit: Limit,
    ) -> Result<Ended, Failure> {
        let (mut git, timeout) = (self.workspace.command("git"), self.spec.timeout());
        git.envs(self.variables.iter().cloned()).args(arguments);
        let span = tracing::info_span!("git", otel.name = format!("git {}", arguments[0]));
        let ended = program::run("git", &mut git, input, limit, timeout).instrument(span).await?;
        let late = || {
            let (url, verb) = (&self.spec.url, arguments[0]);
            Failure(stalled!(
                FetchFailed,
                "{url} did not answer `git {verb}` within {timeout:?}; check the server, or raise `timeout`"
            ))
        };
        let conceal =
            |text: String| self.secrets.iter().fold(text, |text, secret| text.replace(secret, "***"));
        Ok(ended.ok_or_else(late)?.map_err(|complaint| conceal(self.workspace.without_path(&complaint))))
    }

    /// Runs git, and gives its output.
    pub(super) async fn git(
        &self,
        arguments: &[&str],
        input: &[u8],
        limit: Limit,
    ) -> Result<Vec<u8>, Failure> {
        self.try_git(arguments, input, limit).await?.map_err(|said| complaint::explain(&self.spec.url, &said))
    }
}

/// What git may speak for `url`.
fn protocol(url: &str, plain_http: bool) -> Result<&'static str, &'static str> {
    const UNKNOWN: &str = "the URL must be https://HOST/PATH, ssh://USER@HOST/PATH or USER@HOST:PATH";
    let (scheme, address) = url.split_once("://").unwrap_or(("ssh", url));
    let looks_like_a_flag = address.split(['@', ':']).any(|part| part.starts_with('-'));
    match scheme {
        _ if looks_like_a_flag || url.contains(|it: char| it.is_whitespace() || it.is_control()) => {
            Err(UNKNOWN)
        }
        "https" => Ok("https"),
        "http" if plain_http => Ok("http:https"),
        "http" => Err("an http:// URL has no TLS; use https://, or allow it with plainHttp: true"),
        "ssh" if url.contains(':') && !url.contains("::") || url.starts_with("ssh://") => Ok("ssh"),
        _ => Err(UNKNOWN),
    }
}

pub(super) fn unfit(why: impl std::fmt::Display) -> Failure {
    Failure(stalled!(InvalidRepository, "{why}"))
}

#[cfg(test)]
mod tests {
    use super::protocol;

    #[test]
    fn only_https_and_ssh_are_spoken_and_no_part_of_a_url_is_a_flag() {
        for (url, allowed) in
            [("https://a/b.git", "https"), ("ssh://git@[::1]:22/b", "ssh"), ("git@a:b/c.git", "ssh")]
        {
            assert_eq!(protocol(url, false), Ok(allowed));
        }
        for url in [
            "http://a/b",
            "file:///b",
            "/b",
            "ext::sh",
            "git://a/b",
            "ssh://-oProxyCommand=x/b",
            "git@-x:b",
            "git@a:-b",
        ] {
            assert!(protocol(url, false).is_err(), "{url}");
        }
    }
}
