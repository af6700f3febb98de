//! Has the `cosign` program check an artifact's signature. It asks the registry, and nobody else.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use oci_client::Reference;
use serde_json::{Value, json};
use sower_proto::{Keyless, Verify, stalled};

use super::Credentials;
use crate::{
    Failure, limits,
    program::{self, Workspace},
    yaml,
};

const DEADLINE: Duration = Duration::from_mins(1);
/// What cosign 2 and cosign 3 call a signature. cosign passes any attestation by the same signer too.
const SIGNATURES: [&str; 2] = ["cosign container image signature", "https://sigstore.dev/cosign/sign/v1"];
/// Without a root, cosign would fetch the public one.
const EMPTY_ROOT: &str = r#"{"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}"#;
const MOST_KEYS: usize = 16;

/// An error unless the manifest with `digest`, in the repository of `reference`, is signed as `verify` asks.
pub(super) async fn verify(
    reference: &Reference,
    digest: &str,
    verify: &Verify,
    plain_http: bool,
    secrets: &Credentials,
) -> Result<(), Failure> {
    let (registry, repository) = (reference.resolve_registry(), reference.repository());
    let (workspace, artifact) = (Workspace::new("cosign")?, format!("{registry}/{repository}@{digest}"));
    let mut flags = ["verify", "--trusted-root=root.json", "--rekor-url="].map(str::to_owned).to_vec();
    flags.extend(plain_http.then(|| "--allow-http-registry".to_owned()));
    if let Some((user, password)) = secrets.login(registry, repository)? {
        let server = if registry.ends_with("docker.io") { "https://index.docker.io/v1/" } else { registry };
        let config =
            json!({"auths": {server: {"auth": BASE64_STANDARD.encode(format!("{user}:{password}"))}}});
        workspace.write(".docker/config.json", config.to_string().as_bytes())?;
    }
    let authority = secrets.authority.as_ref().and_then(|data| data.get("ca.crt"));
    authority.map(|pem| workspace.write("authorities/ca.crt", pem)).transpose()?;

    let mut why = String::new();
    for signer in signers(verify, secrets, &workspace)? {
        // Once there is any bundle, such as an attestation's, cosign looks for the older form only when told to.
        for form in ["--new-bundle-format=true", "--new-bundle-format=false"] {
            let mut cosign = workspace.command("cosign");
            // Go adds this folder to the system's authorities.
            cosign.envs(authority.map(|_| ("SSL_CERT_DIR", "authorities")));
            cosign.args(&flags).args(&signer).args([form, "--", &artifact]);
            let ended = program::run("cosign", &mut cosign, &[], limits::TAG_PAGE, DEADLINE).await?;
            match ended.ok_or_else(|| refused(&artifact, "cosign did not finish"))? {
                Ok(output) if has_signature(&output, digest) => return Ok(()),
                Ok(_) => "the signer has made attestations of it, but no signature".clone_into(&mut why),
                Err(complaint) if why.is_empty() => why = error_line(&complaint),
                Err(_) => {}
            }
        }
    }
    Err(refused(&artifact, &why))
}

/// cosign's flags for each who may have signed.
fn signers(
    verify: &Verify,
    secrets: &Credentials,
    workspace: &Workspace,
) -> Result<Vec<Vec<String>>, Failure> {
    let unfit = |needs: &str| {
        let name = verify.secret().map_or("", String::as_str);
        Failure(stalled!(VerificationFailed, "verify: Secret {name} needs {needs}"))
    };
    let mut texts = secrets.signers.iter().flatten().filter_map(|(_, bytes)| yaml::text(bytes).ok());
    if let Some(keyless) = &verify.keyless {
        let root = texts
            .find_map(|text| text.parse::<Value>().ok().filter(|root| has(root, "certificateAuthorities")));
        let root = root.ok_or_else(|| unfit("a trusted_root.json with a certificate authority"))?;
        workspace.write("root.json", root.to_string().as_bytes())?;
        return Ok(vec![
            keyless_flags(keyless, &root)
                .ok_or_else(|| unfit("a root with a log or a timestamp authority"))?,
        ]);
    }
    workspace.write("root.json", EMPTY_ROOT.as_bytes())?;
    let (begin, end) = ("-----BEGIN PUBLIC KEY-----", "-----END PUBLIC KEY-----");
    let (all, mut flags) = (texts.collect::<Vec<_>>().join("\n"), Vec::new());
    for (place, (key, _)) in all.split(begin).skip(1).filter_map(|rest| rest.split_once(end)).enumerate() {
        let lines = key.split_whitespace().collect::<Vec<_>>().join("\n");
        workspace.write(&format!("{place}.pub"), format!("{begin}\n{lines}\n{end}\n").as_bytes())?;
        // The key itself is what is trusted, so no log need vouch for it.
        flags.push(vec![format!("--key={place}.pub"), "--insecure-ignore-tlog".to_owned()]);
    }
    let is_fit = (1..=MOST_KEYS).contains(&flags.len());
    is_fit.then_some(flags).ok_or_else(|| unfit(&format!("from 1 to {MOST_KEYS} public keys in PEM")))
}

fn has(root: &Value, part: &str) -> bool {
    root[part].as_array().is_some_and(|all| !all.is_empty())
}

/// Each log that `root` has must vouch for the signature. Without one, a timestamp must show when it was made.
fn keyless_flags(Keyless { issuer, identity, .. }: &Keyless, root: &Value) -> Option<Vec<String>> {
    let identity = identity.split('*').map(regex::escape).collect::<Vec<_>>().join(".*");
    let mut flags = vec![
        format!("--certificate-oidc-issuer={issuer}"),
        format!("--certificate-identity-regexp=^{identity}$"),
    ];
    flags.extend((!has(root, "ctlogs")).then(|| "--insecure-ignore-sct".to_owned()));
    if !has(root, "tlogs") {
        has(root, "timestampAuthorities").then_some(())?;
        flags.extend(["--insecure-ignore-tlog", "--use-signed-timestamps"].map(str::to_owned));
    }
    Some(flags)
}

fn has_signature(output: &[u8], digest: &str) -> bool {
    let checked: Vec<Value> = serde_json::from_slice(output).unwrap_or_default();
    checked.iter().map(|it| &it["critical"]).any(|critical| {
        SIGNATURES.iter().any(|type_| critical["type"] == *type_)
            && critical["image"]["docker-manifest-digest"] == digest
    })
}

fn error_line(complaint: &str) -> String {
    let error =
        complaint.rsplit_once("error during command execution: ").map_or(complaint, |(_, error)| error);
    error.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn refused(artifact: &str, why: &str) -> Failure {
    Failure(stalled!(VerificationFailed, "{artifact} is not signed as `verify` asks: {why}"))
}
