//! AWS: keys by IRSA or Pod Identity, and from those the tokens of EKS and ECR. The node's own role is never asked for.

use std::time::{Duration, SystemTime};

use aws_sigv4::{
    http_request::{
        SignableBody, SignableRequest, SignatureLocation, SigningInstructions, SigningSettings, sign,
    },
    sign::v4::SigningParams,
};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use jiff::{SignedDuration, Timestamp};
use reqwest::{
    RequestBuilder, Url,
    header::{AUTHORIZATION, CONTENT_TYPE},
};

use super::{Expiring, Inner, read, request, target::EksCluster};

pub(super) type Keys = aws_credential_types::Credentials;

pub(super) const ECR_USER: &str = "AWS";
/// EKS takes a token for 15 minutes, whatever it says itself.
const EKS_LASTS: SignedDuration = SignedDuration::from_mins(15);
const STS_VERSION: &str = "2011-06-15";
const SESSION: &str = "sower";

fn public(service: &str, region: &str) -> String {
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    format!("https://{service}.{region}.{domain}/")
}

/// `variable` is the one that the AWS SDKs read for that service.
fn endpoint(pod: &Inner, variable: &str, service: &str, region: &str) -> String {
    let given = pod.variable(variable).or(pod.variable("AWS_ENDPOINT_URL"));
    given.map_or_else(|| public(service, region), str::to_owned)
}

fn own_region(pod: &Inner) -> Option<&str> {
    pod.variable("AWS_REGION").or(pod.variable("AWS_DEFAULT_REGION"))
}

fn sts(pod: &Inner, region: &str, fields: &[(&str, &str)]) -> Result<RequestBuilder, String> {
    let url = endpoint(pod, "AWS_ENDPOINT_URL_STS", "sts", region);
    let fields = [fields, &[("Version", STS_VERSION), ("RoleSessionName", SESSION)]].concat();
    Ok(pod.clients.remote()?.post(url).form(&fields))
}

/// The keys of the pod's own role, or with those of `role`. All seeds share them, so `region` counts only if the pod has none.
async fn keys(pod: &Inner, role: Option<&str>, region: &str) -> Result<Expiring<Keys>, String> {
    let region = own_region(pod).unwrap_or(region);
    let own = || pod.aws_keys.get("", own_keys(pod, region));
    let Some(role) = role else { return own().await };
    let assume = async {
        let call = sts(pod, region, &[("Action", "AssumeRole"), ("RoleArn", role)])?;
        // The sessions of the pod's own role may have been revoked.
        let xml = request::text(signed(call, "sts", region, own().await?.value)?)
            .await
            .inspect_err(|_| pod.aws_keys.doubt(""))?;
        keys_in(|name| request::element(&xml, name), "SessionToken")
    };
    pod.aws_keys.get(role, assume).await
}

async fn own_keys(pod: &Inner, region: &str) -> Result<Expiring<Keys>, String> {
    let both = |first, second| pod.variable(first).zip(pod.variable(second));
    if let Some((role, file)) = both("AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE") {
        let token = read(file).await?;
        let fields =
            [("Action", "AssumeRoleWithWebIdentity"), ("RoleArn", role), ("WebIdentityToken", &token)];
        let xml = request::text(sts(pod, region, &fields)?).await?;
        return keys_in(|name| request::element(&xml, name), "SessionToken");
    }
    let (url, file) = both("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE").ok_or(
        "the pod has no role; annotate its ServiceAccount with eks.amazonaws.com/role-arn, or give that a Pod \
         Identity association, and restart it",
    )?;
    let answer =
        request::json(pod.clients.local()?.get(url).header(AUTHORIZATION, read(file).await?)).await?;
    keys_in(|name| request::field(&answer, name).ok(), "Token")
}

/// `session` is the name under which an answer has the session's token.
fn keys_in(field: impl Fn(&str) -> Option<String>, session: &str) -> Result<Expiring<Keys>, String> {
    let field = |name: &str| field(name).ok_or_else(|| format!("the answer lacks {name}"));
    let keys =
        Keys::new(field("AccessKeyId")?, field("SecretAccessKey")?, Some(field(session)?), None, SESSION);
    Ok(Expiring::until(keys, field("Expiration")?.parse().map_err(|_| "the answer's Expiration is no time")?))
}

/// Who signs what, and when.
struct Signer<'a> {
    service: &'a str,
    region: &'a str,
    keys: Keys,
    now: SystemTime,
}

impl Signer<'_> {
    fn sign(
        self,
        request: SignableRequest<'_>,
        settings: SigningSettings,
    ) -> Result<SigningInstructions, String> {
        let identity = self.keys.into();
        let params = SigningParams::builder().identity(&identity).region(self.region).name(self.service);
        let params = params.time(self.now).settings(settings).build().map_err(unsigned)?;
        Ok(sign(request, &params.into()).map_err(unsigned)?.into_parts().0)
    }
}

fn unsigned(why: impl std::fmt::Display) -> String {
    format!("the request cannot be signed: {why}")
}

fn signed(call: RequestBuilder, service: &str, region: &str, keys: Keys) -> Result<RequestBuilder, String> {
    let (client, call) = call.build_split();
    let call = call.map_err(|error| unsigned(crate::failure::root_cause(&error)))?;
    let headers =
        call.headers().iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let body = SignableBody::Bytes(call.body().and_then(reqwest::Body::as_bytes).unwrap_or_default());
    let signable =
        SignableRequest::new(call.method().as_str(), call.url().as_str(), headers, body).map_err(unsigned)?;
    let signature = Signer { service, region, keys, now: SystemTime::now() }
        .sign(signable, SigningSettings::default())?;
    let call = RequestBuilder::from_parts(client, call);
    Ok(signature.headers().fold(call, |call, (name, value)| call.header(name, value)))
}

pub(super) async fn eks_token(pod: &Inner, cluster: &EksCluster) -> Result<Expiring<String>, String> {
    let region = cluster.region.as_deref().or(own_region(pod));
    let region =
        region.ok_or("neither the kubeconfig nor the pod names a region; add --region to its exec")?;
    let (keys, now) = (keys(pod, cluster.role.as_deref(), region).await?, Timestamp::now());
    let url = presigned(&cluster.name, region, keys.value, now.into())?;
    let token =
        Expiring::until(format!("k8s-aws-v1.{}", BASE64_URL_SAFE_NO_PAD.encode(url)), now + EKS_LASTS);
    // It dies with the keys that have signed it.
    Ok(Expiring {
        renew_at: token.renew_at.min(keys.renew_at),
        ends_at: token.ends_at.min(keys.ends_at),
        ..token
    })
}

/// The call by which the cluster asks STS who has signed it. sower does not send it.
fn presigned(cluster: &str, region: &str, keys: Keys, now: SystemTime) -> Result<String, String> {
    let query = [("Action", "GetCallerIdentity"), ("Version", STS_VERSION)];
    let mut url = Url::parse_with_params(&public("sts", region), query).map_err(unsigned)?;
    let mut settings = SigningSettings::default();
    (settings.signature_location, settings.expires_in) =
        (SignatureLocation::QueryParams, Some(Duration::from_mins(1)));
    let headers = [("x-k8s-aws-id", cluster)].into_iter();
    let signable =
        SignableRequest::new("GET", url.as_str(), headers, SignableBody::empty()).map_err(unsigned)?;
    let signature = Signer { service: "sts", region, keys, now }.sign(signable, settings)?;
    url.query_pairs_mut().extend_pairs(signature.params());
    Ok(url.into())
}

pub(super) async fn ecr_password(pod: &Inner, region: &str) -> Result<Expiring<String>, String> {
    let call = (pod.clients.remote()?.post(endpoint(pod, "AWS_ENDPOINT_URL_ECR", "api.ecr", region)))
        .header(CONTENT_TYPE, "application/x-amz-json-1.1")
        .header("x-amz-target", "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken")
        .body("{}");
    let answer = request::json(signed(call, "ecr", region, keys(pod, None, region).await?.value)?).await;
    let answer = answer.inspect_err(|_| pod.aws_keys.doubt(""))?;
    let data = &answer["authorizationData"][0];
    let login = BASE64_STANDARD.decode(request::field(data, "authorizationToken")?).unwrap_or_default();
    let login = String::from_utf8_lossy(&login);
    let password = login.split_once(':').ok_or("the answer's authorizationToken is no login")?.1;
    let end = data["expiresAt"].as_f64().and_then(|it| SignedDuration::try_from_secs_f64(it).ok());
    let end = end.and_then(|it| Timestamp::from_duration(it).ok()).ok_or("the answer lacks expiresAt")?;
    Ok(Expiring::until(password.to_owned(), end))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_token_of_eks_is_signed_as_by_the_aws_command() {
        // What botocore's `SigV4QueryAuth` gives for the same call, keys and time.
        let expected = "https://sts.eu-west-1.amazonaws.com/?Action=GetCallerIdentity&Version=2011-06-15\
            &X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=AKIDEXAMPLE%2F20260102%2Feu-west-1%2Fsts%2Faws4_request\
            &X-Amz-Date=20260102T030405Z&X-Amz-Expires=60&X-Amz-SignedHeaders=host%3Bx-k8s-aws-id\
            &X-Amz-Security-Token=to%2Fken%2B%3D\
            &X-Amz-Signature=537155b0df8449030ea4b34b4ec17795ac16c23a8489cafc0208eb8ec0767db2";
        let keys = Keys::new("AKIDEXAMPLE", "secret", Some("to/ken+=".to_owned()), None, "test");
        let now: Timestamp = "2026-01-02T03:04:05Z".parse().unwrap();
        let parts = |url: &str| url.split(['?', '&']).map(str::to_owned).collect::<BTreeSet<_>>();
        assert_eq!(parts(&presigned("prod", "eu-west-1", keys, now.into()).unwrap()), parts(expected));
    }
}
