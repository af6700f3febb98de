//! Reads a seed's kubeconfig. A kubeconfig can run programs and read files, and this one comes from
//! outside, so only what is listed here gets through.

use base64::{Engine, prelude::BASE64_STANDARD};
use kube::{Config, config::AuthInfo};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::Value;

use super::{Allowed, Proxy, credential::Credential, exec};
use crate::yaml;

const CLUSTER_FIELDS: [&str; 6] = [
    "server",
    "proxy-url",
    "certificate-authority-data",
    "tls-server-name",
    "disable-compression",
    "extensions",
];
const USER_FIELDS: [&str; 5] = ["token", "exec", "client-certificate-data", "client-key-data", "extensions"];

/// The cluster and the user of one context of a kubeconfig, as written.
pub struct KubeContext {
    /// The fields of its `cluster`.
    pub cluster: Value,
    /// The fields of its `user`.
    pub user: Value,
}

impl KubeContext {
    /// The names of the contexts in a kubeconfig.
    pub fn names(kubeconfig: &[u8]) -> Vec<String> {
        let files =
            yaml::text(kubeconfig).ok().and_then(|text| yaml::documents(&text).ok()).unwrap_or_default();
        let contexts = files.iter().filter_map(|file| file["contexts"].as_array()).flatten();
        contexts.filter_map(|context| context["name"].as_str().map(str::to_owned)).collect()
    }

    /// Finds the context `name`, else the current one, else the only one. No error quotes a credential.
    pub fn read(kubeconfig: &[u8], name: Option<&str>) -> Result<Self, String> {
        let documents = yaml::documents(&yaml::text(kubeconfig)?)
            .map_err(|error| format!("it is not valid YAML at line {}", error.line))?;
        let [file] = &*documents else { return Err("it must be exactly one YAML document".into()) };
        let find = |what: &str, name: &Value, named_by: &str| {
            let found = file[format!("{what}s")]
                .as_array()
                .into_iter()
                .flatten()
                .find(|entry| entry["name"] == *name);
            let found = found.map(|entry| entry[what].clone()).filter(Value::is_object);
            found.ok_or_else(|| format!("it lacks the {what} that {named_by} names"))
        };
        let context = match (file["contexts"].as_array().map(Vec::as_slice), name) {
            (None | Some([]), _) => return Err("it is not a kubeconfig: it has no contexts".into()),
            (_, Some(name)) => find("context", &name.into(), "--from-context")?,
            (Some([only]), None) if is_unset(&file["current-context"]) => only["context"].clone(),
            (Some(_), None) => find("context", &file["current-context"], "current-context")?,
        };
        let cluster = find("cluster", &context["cluster"], "its context")?;
        Ok(Self { cluster, user: find("user", &context["user"], "its context")? })
    }
}

/// How a cluster is reached, besides what a [`Config`] says.
#[derive(Default)]
pub(super) struct Route {
    pub(super) credential: Option<Credential>,
    pub(super) proxy: Option<Proxy>,
}

/// No error quotes a credential.
pub(super) fn seed_config(
    KubeContext { cluster, user }: &KubeContext,
    allowed: &Allowed,
) -> Result<(Config, Route), String> {
    allow_only(cluster, &CLUSTER_FIELDS)?;
    allow_only(user, &USER_FIELDS)?;

    let server = cluster["server"].as_str().and_then(|server| server.parse::<http::Uri>().ok());
    let server = server.filter(|url| url.scheme_str() == Some("https") && !url.to_string().contains('@'));
    let mut config = Config::new(server.ok_or("its server must be an https:// address without a user name")?);
    let text =
        |fields: &Value, key: &str| fields[key].as_str().filter(|it| !it.is_empty()).map(str::to_owned);
    config.tls_server_name = text(cluster, "tls-server-name");
    config.root_cert = text(cluster, "certificate-authority-data").as_deref().map(authorities).transpose()?;
    let proxy = text(cluster, "proxy-url").map(|url| proxy(&url, allowed)).transpose()?;
    if !is_unset(&user["exec"]) {
        let credential = Some(Credential::new(exec::issuer(&user["exec"], cluster, allowed)?));
        return Ok((config, Route { credential, proxy }));
    }
    let token = text(user, "token").map(|token| token.trim().to_owned());
    if token.as_ref().is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
        return Err("its token has characters that no token can have".into());
    }
    config.auth_info = AuthInfo {
        token: token.map(Into::into),
        client_certificate_data: text(user, "client-certificate-data"),
        client_key_data: text(user, "client-key-data").map(Into::into),
        ..AuthInfo::default()
    };
    match &config.auth_info {
        AuthInfo { token: Some(_), client_certificate_data: None, client_key_data: None, .. }
        | AuthInfo { client_certificate_data: Some(_), client_key_data: Some(_), .. } => {
            Ok((config, Route { credential: None, proxy }))
        }
        _ => Err("its user needs a token, or both client-certificate-data and client-key-data".into()),
    }
}

fn proxy(url: &str, allowed: &Allowed) -> Result<Proxy, String> {
    let proxy: Proxy = url.parse().map_err(|why| format!("its proxy-url {why}"))?;
    match allowed.proxies.iter().any(|it| it.is_same(&proxy)) {
        true => Ok(proxy),
        false => Err(format!(
            "its proxy-url is not allowed; start sower with `--allow-proxy {proxy}`, or remove it"
        )),
    }
}

fn is_unset(value: &Value) -> bool {
    value.is_null() || *value == false || *value == ""
}

fn allow_only(fields: &Value, allowed: &[&str]) -> Result<(), String> {
    let mut fields = fields.as_object().into_iter().flatten();
    let Some((key, _)) = fields.find(|(key, value)| !allowed.contains(&key.as_str()) && !is_unset(value))
    else {
        return Ok(());
    };
    Err(match key.as_str() {
        "certificate-authority" | "client-certificate" | "client-key" | "tokenFile" => {
            format!("{key} names a file; put the data inline, as `sower seed add` does")
        }
        "auth-provider" => {
            format!("{key} would run a program; use the token of a ServiceAccount, or a client certificate")
        }
        "insecure-skip-tls-verify" => {
            format!("{key} is not allowed; give certificate-authority-data instead")
        }
        "username" | "password" | "as" | "as-uid" | "as-groups" | "as-user-extra" => {
            format!("{key} is not allowed; remove it")
        }
        // A slip of the hand can turn a credential into a key, so an unknown one is not quoted.
        _ => format!("it has a field that is not allowed beside {}; remove it", allowed.join(", ")),
    })
}

/// The certificates in `pem`, in DER.
pub(crate) fn certificates(pem: &[u8]) -> Vec<Vec<u8>> {
    CertificateDer::pem_slice_iter(pem).flatten().map(|der| der.to_vec()).collect()
}

fn authorities(encoded: &str) -> Result<Vec<Vec<u8>>, String> {
    let pem = BASE64_STANDARD.decode(encoded.split_whitespace().collect::<String>()).unwrap_or_default();
    let found = certificates(&pem);
    if found.is_empty() {
        return Err("its certificate-authority-data is not a PEM certificate in base64".into());
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(cluster: &str, user: &str) -> Result<Config, String> {
        let contexts = "contexts: [{name: x, context: {cluster: c, user: u}}]";
        let text = format!(
            "{contexts}\nclusters: [{{name: c, cluster: {{{cluster}}}}}]\nusers: [{{name: u, user: {{{user}}}}}]"
        );
        let proxies = vec!["http://Proxy.test".parse().unwrap()];
        let allowed = Allowed { exec: vec!["aws".to_owned()], proxies, ..Allowed::default() };
        seed_config(&KubeContext::read(text.as_bytes(), None)?, &allowed).map(|(config, _)| config)
    }

    #[test]
    fn inline_credentials_pass() {
        let config =
            read("server: 'https://127.0.0.1:1', insecure-skip-tls-verify: false", "token: t").unwrap();
        assert_eq!(config.cluster_url, "https://127.0.0.1:1");
        assert!(config.auth_info.token.is_some());
        read("server: 'https://127.0.0.1:1', proxy-url: 'http://me:pw@proxy.test:80/'", "token: t").unwrap();
    }

    #[test]
    fn all_else_is_refused_by_name_and_no_credential_is_quoted() {
        let server = "server: 'https://127.0.0.1:1'";
        for (cluster, user, named) in [
            (server, "exec: {command: MARKER}", "exec"),
            (server, "exec: {command: /tmp/aws}", "--allow-exec"),
            (
                server,
                "exec: {command: aws, env: [{name: LD_PRELOAD, value: MARKER}]}",
                "only these variables",
            ),
            (server, "auth-provider: {name: MARKER}", "auth-provider"),
            (server, "tokenFile: MARKER", "tokenFile"),
            (server, "token: MARKER, as: admin", "as is"),
            (server, "MARKER: x", "not allowed"),
            (server, "token: \"MARKER\\nx\"", "token"),
            (server, "client-key-data: MARKER", "both"),
            (server, "token: *MARKER", "line 3"),
            ("server: 'http://127.0.0.1:1'", "token: MARKER", "https"),
            ("server: 'https://a:MARKER@127.0.0.1:1'", "token: t", "https"),
            (&format!("{server}, certificate-authority: MARKER"), "token: t", "names a file"),
            (&format!("{server}, certificate-authority-data: MARKER"), "token: t", "PEM"),
            (&format!("{server}, proxy-url: MARKER"), "token: t", "proxy-url"),
            (
                &format!("{server}, proxy-url: 'http://a:MARKER@proxy.test:81'"),
                "token: t",
                "`--allow-proxy http://proxy.test:81`",
            ),
            (&format!("{server}, proxy-url: 'socks5://proxy.test:80'"), "token: t", "--allow-proxy"),
            (&format!("{server}, proxy-url: 'http://proxy.test@other.test'"), "token: t", "--allow-proxy"),
            (server, "exec: {command: gke-gcloud-auth-plugin}", "`--cloud-identity gcp`"),
            (&format!("{server}, insecure-skip-tls-verify: true"), "token: t", "insecure"),
        ] {
            let error = read(cluster, user).unwrap_err();
            assert!(error.contains(named) && !error.contains("MARKER"), "{cluster} {user}: {error}");
        }
    }
}
