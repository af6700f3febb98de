//! Which values an install gives the chart. No I/O.

use std::str::FromStr;

use serde_json::{Value, json};
use sower_proto::Values;

/// The name of an image, in the parts that the chart takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ImageName {
    pub(crate) repository: String,
    pub(crate) tag: Option<String>,
    pub(crate) digest: Option<String>,
}

impl FromStr for ImageName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_valid = text.parse::<oci_client::Reference>().is_ok();
        is_valid
            .then_some(())
            .ok_or("write it as REGISTRY/NAME or REGISTRY/NAME:TAG, in lower case and without a scheme")?;
        // By hand, as the parser would fill in a registry and a tag.
        let (name, digest) =
            text.split_once('@').map_or((text, None), |(name, digest)| (name, Some(digest.into())));
        let tagged = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        let (repository, tag) =
            tagged.map_or((name, None), |(repository, tag)| (repository, Some(tag.into())));
        Ok(Self { repository: repository.into(), tag, digest })
    }
}

/// The release that is there.
pub(crate) struct Installed {
    pub(crate) version: String,
    /// Those that it was given.
    pub(crate) values: Values,
}

impl Installed {
    pub(crate) fn is_later_than(&self, version: &str) -> bool {
        semver::Version::parse(&self.version).ok() > semver::Version::parse(version).ok()
    }
}

/// What the user asks for.
#[derive(Default)]
pub(crate) struct Request {
    /// The values files, merged, if there are any.
    pub(crate) files: Option<Values>,
    pub(crate) image: Option<ImageName>,
    /// Each `--set`. helm reads them, after all else.
    pub(crate) sets: Vec<String>,
}

impl Request {
    fn sets_image(&self, field: &str) -> bool {
        let in_files =
            self.files.iter().filter_map(|files| files.0.get("image")).any(|image| !image[field].is_null());
        let prefix = format!("image.{field}=");
        in_files || self.sets.iter().flat_map(|set| set.split(',')).any(|set| set.starts_with(&prefix))
    }

    /// The values for sower `version`, or `None` if nothing says where its image is. `published` is where a release has it.
    ///
    /// Files replace the earlier values, as they do for helm. The image alone outlasts them.
    pub(crate) fn values(
        &self,
        installed: Option<&Installed>,
        version: &str,
        published: Option<&str>,
    ) -> Option<Values> {
        let of_image = |image: Value| Values([("image".to_owned(), image)].into_iter().collect());
        let mut values =
            published.map(|repository| of_image(json!({"repository": repository}))).unwrap_or_default();
        if let Some(installed) = installed {
            let mut kept = installed.values.clone();
            kept.0.retain(|key, _| key == "image" || self.files.is_none());
            if let Some(Value::Object(image)) = kept.0.get_mut("image") {
                // They name the image of another version, and a digest would outrank a new tag.
                let is_other = installed.version != version;
                let is_renamed = self.sets_image("repository") || self.sets_image("tag");
                image.retain(|key, _| {
                    !(key == "tag" && is_other || key == "digest" && (is_other || is_renamed))
                });
            }
            values.merge(&kept);
        }
        self.files.iter().for_each(|files| values.merge(files));
        if let Some(ImageName { repository, tag, digest }) = &self.image {
            let [tag, digest] = [tag, digest].map(|part| part.as_deref().unwrap_or_default());
            values.merge(&of_image(json!({"repository": repository, "tag": tag, "digest": digest})));
        }
        let is_named = values.0.get("image").is_some_and(|image| image["repository"].is_string());
        (is_named || installed.is_some() || self.sets_image("repository")).then_some(values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DIGEST: &str = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

    fn values(json: Value) -> Values {
        serde_json::from_value(json).unwrap()
    }

    #[test]
    fn a_port_is_no_tag() {
        let parts = |text: &str| {
            text.parse().map(|ImageName { repository, tag, digest }| json!([repository, tag, digest]))
        };
        assert_eq!(parts("host:5000/sower"), Ok(json!(["host:5000/sower", null, null])));
        assert_eq!(parts(&format!("sower:1@{DIGEST}")), Ok(json!(["sower", "1", DIGEST])));
        assert!(parts("https://host/sower").is_err());
    }

    #[test]
    fn a_first_install_needs_to_know_an_image() {
        assert_eq!(Request::default().values(None, "2", None), None);
        let published = Request::default().values(None, "2", Some("r"));
        assert_eq!(published, Some(values(json!({"image": {"repository": "r"}}))));
        let set = Request { sets: vec!["replicas=1,image.repository=r".into()], ..Request::default() };
        assert!(set.values(None, "2", None).is_some());
    }

    #[test]
    fn an_upgrade_keeps_what_was_set_and_moves_to_the_image_of_its_version() {
        let earlier = json!({"replicas": 5, "image": {"repository": "mine", "tag": "t", "digest": DIGEST}});
        let installed = Installed { version: "1".into(), values: values(earlier.clone()) };
        let after =
            |request: Request, version| json!(request.values(Some(&installed), version, Some("published")));
        assert_eq!(after(Request::default(), "1"), earlier);
        assert_eq!(after(Request::default(), "2"), json!({"replicas": 5, "image": {"repository": "mine"}}));
        let files = Some(values(json!({"image": {"tag": "u"}})));
        assert_eq!(
            after(Request { files, ..Request::default() }, "1"),
            json!({"image": {"repository": "mine", "tag": "u"}})
        );
        let image = "other".parse().ok();
        assert_eq!(
            after(Request { image, ..Request::default() }, "1")["image"],
            json!({"repository": "other", "tag": "", "digest": ""})
        );
    }
}
