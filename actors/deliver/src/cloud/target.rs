//! Which `exec` entries and which registries are a cloud's. No I/O.

use std::sync::LazyLock;

use regex::Regex;

use super::{Cloud, azure};

/// What a cloud's credential plugin would have given a token for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ClusterLogin {
    Eks(EksCluster),
    Gke,
    Aks,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct EksCluster {
    pub(super) name: String,
    /// Without one it is the pod's.
    pub(super) region: Option<String>,
    /// The role to assume first.
    pub(super) role: Option<String>,
}

impl ClusterLogin {
    /// That of an `exec` entry. `None` if it is no cloud's, and `Err` if it is one that cannot be served.
    pub(crate) fn of(
        command: &str,
        arguments: &[String],
        variables: &[(String, String)],
    ) -> Option<Result<Self, String>> {
        // gcloud may write a full path, and the file may come from Windows.
        let program = command.rsplit(['/', '\\']).next()?.trim_end_matches(".exe").trim_end_matches(".cmd");
        let has = |word: &str| arguments.iter().any(|it| it == word);
        let flag = |names: &[&str]| names.iter().find_map(|name| flag(arguments, name));
        let eks = |name: Option<&str>, role: Option<&str>| {
            let variable = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| &*it.1);
            let region = flag(&["--region"]).or(variable("AWS_REGION")).or(variable("AWS_DEFAULT_REGION"));
            // It becomes a part of the host that the pod's token is sent to.
            if region.is_some_and(|it| !REGION.is_match(it)) {
                return Err("exec names a region that AWS cannot have".to_owned());
            }
            let name = name.filter(|it| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_graphic()));
            let name = name.ok_or("exec names no EKS cluster")?.to_owned();
            let role = role.filter(|it| !it.is_empty()).map(str::to_owned);
            Ok(Self::Eks(EksCluster { name, region: region.map(str::to_owned), role }))
        };
        Some(match program {
            "aws" if has("eks") && has("get-token") => {
                eks(flag(&["--cluster-name", "--cluster-id"]), flag(&["--role-arn", "--role"]))
            }
            "aws-iam-authenticator" if has("token") => {
                eks(flag(&["-i", "--cluster-id"]), flag(&["-r", "--role"]))
            }
            "gke-gcloud-auth-plugin" => Ok(Self::Gke),
            "argocd-k8s-auth" => match arguments.first()?.as_str() {
                "aws" => eks(flag(&["--cluster-name"]), flag(&["--role-arn"])),
                "gcp" => Ok(Self::Gke),
                "azure" => Ok(Self::Aks),
                _ => return None,
            },
            "kubelogin" if has("get-token") => match flag(&["--server-id"])? {
                id if id.eq_ignore_ascii_case(azure::AKS) => Ok(Self::Aks),
                // Any other would have sower give out a token for any service of Azure.
                _ => Err(format!("exec must have the --server-id of AKS, {}", azure::AKS)),
            },
            _ => return None,
        })
    }

    pub(crate) fn cloud(&self) -> Cloud {
        match self {
            Self::Eks(_) => Cloud::Aws,
            Self::Gke => Cloud::Gcp,
            Self::Aks => Cloud::Azure,
        }
    }
}

/// The value of the last flag `name`, in either spelling.
fn flag<'a>(arguments: &'a [String], name: &str) -> Option<&'a str> {
    arguments.iter().enumerate().rev().find_map(|(place, it)| match it.strip_prefix(name)? {
        "" => arguments.get(place + 1).map(String::as_str),
        rest => rest.strip_prefix('='),
    })
}

/// A cloud's registry.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Registry {
    Ecr { region: String },
    Google,
    Acr,
}

#[allow(clippy::unwrap_used, reason = "the patterns are constant")]
fn whole(pattern: &str) -> Regex {
    Regex::new(&format!(r"(?-u)\A(?:{pattern})\z")).unwrap()
}

static REGION: LazyLock<Regex> = LazyLock::new(|| whole(r"[a-z]+(-[a-z]+)+-\d+"));
static ECR: LazyLock<Regex> = LazyLock::new(|| {
    whole(
        r"\d{12}\.dkr(?:\.ecr(?:-fips)?\.([a-z0-9-]+)\.amazonaws\.com(?:\.cn)?|-ecr(?:-fips)?\.([a-z0-9-]+)\.on\.aws)",
    )
});
static GOOGLE: LazyLock<Regex> = LazyLock::new(|| whole(r"[a-z0-9-]+-docker\.pkg\.dev|([a-z]+\.)?gcr\.io"));
static ACR: LazyLock<Regex> = LazyLock::new(|| whole(r"[a-z0-9-]+\.azurecr\.(io|cn|us)"));

impl Registry {
    /// The whole of `host` must fit, as a login goes to it.
    pub(crate) fn at(host: &str) -> Option<Self> {
        if let Some(found) = ECR.captures(host) {
            let region = found.get(1).or(found.get(2))?.as_str();
            return REGION.is_match(region).then(|| Self::Ecr { region: region.to_owned() });
        }
        (GOOGLE.is_match(host).then_some(Self::Google)).or(ACR.is_match(host).then_some(Self::Acr))
    }

    pub(crate) fn cloud(&self) -> Cloud {
        match self {
            Self::Ecr { .. } => Cloud::Aws,
            Self::Google => Cloud::Gcp,
            Self::Acr => Cloud::Azure,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(line: &str) -> Option<Result<ClusterLogin, String>> {
        let words: Vec<_> = line.split(' ').map(str::to_owned).collect();
        ClusterLogin::of(&words[0], &words[1..], &[("AWS_DEFAULT_REGION".into(), "us-east-2".into())])
    }

    #[test]
    fn the_clouds_own_entries_are_known_and_no_others() {
        let eks = |region: &str, role: Option<&str>| {
            let (region, role) = (Some(region.to_owned()), role.map(str::to_owned));
            ClusterLogin::Eks(EksCluster { name: "prod".to_owned(), region, role })
        };
        for (line, login) in [
            (
                "aws --region eu-west-1 eks get-token --cluster-name prod --output json",
                eks("eu-west-1", None),
            ),
            (
                "aws --region us-gov-west-1 eks get-token --cluster-name prod --role R",
                eks("us-gov-west-1", Some("R")),
            ),
            ("/usr/bin/aws eks get-token --cluster-id=prod --role-arn=R", eks("us-east-2", Some("R"))),
            ("aws-iam-authenticator token -i prod -r R", eks("us-east-2", Some("R"))),
            ("argocd-k8s-auth aws --cluster-name prod --role-arn R", eks("us-east-2", Some("R"))),
            ("argocd-k8s-auth gcp", ClusterLogin::Gke),
            ("argocd-k8s-auth azure", ClusterLogin::Aks),
            (r"C:\sdk\gke-gcloud-auth-plugin.exe", ClusterLogin::Gke),
            (
                &format!("kubelogin get-token --server-id {} --login devicecode", azure::AKS),
                ClusterLogin::Aks,
            ),
        ] {
            assert_eq!(of(line), Some(Ok(login)), "{line}");
        }
        for line in
            ["aws s3 ls", "awsx eks get-token", "kubelogin get-token --oidc-issuer-url=https://id.test"]
        {
            assert_eq!(of(line), None, "{line}");
        }
        for (line, named) in [
            ("aws --region x.test/ eks get-token --cluster-name prod", "region"),
            ("aws eks get-token", "no EKS cluster"),
            ("kubelogin get-token --server-id https://management.test", "--server-id"),
        ] {
            assert!(of(line).unwrap().unwrap_err().contains(named), "{line}");
        }
    }

    #[test]
    fn only_the_whole_name_of_a_registry_counts() {
        let ecr = |region: &str| Registry::Ecr { region: region.to_owned() };
        for (host, registry) in [
            ("123456789012.dkr.ecr.eu-west-1.amazonaws.com", ecr("eu-west-1")),
            ("123456789012.dkr.ecr.cn-north-1.amazonaws.com.cn", ecr("cn-north-1")),
            ("123456789012.dkr-ecr.eu-west-1.on.aws", ecr("eu-west-1")),
            ("europe-west3-docker.pkg.dev", Registry::Google),
            ("eu.gcr.io", Registry::Google),
            ("team.azurecr.io", Registry::Acr),
        ] {
            assert_eq!(Registry::at(host), Some(registry));
            for near in
                [format!("{host}.test"), format!("{host}:8443"), format!("a.b.{host}"), format!("{host}\n")]
            {
                assert_eq!(Registry::at(&near), None, "{near}");
            }
        }
        // Anyone can name a bucket so.
        for host in [
            "123456789012.dkr.ecr.s3.amazonaws.com",
            "123456789012.dkr.ecr.s3-us-west-2.amazonaws.com",
            "notgcr.io",
        ] {
            assert_eq!(Registry::at(host), None, "{host}");
        }
    }
}
