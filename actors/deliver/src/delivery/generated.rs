//! Keeps the passwords and certificates that a chart has generated for someone else, when its objects are taken over.

use std::collections::HashMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use sower_proto::Release;

use super::{Delivery, Watches};
use crate::{
    Failure, Manifest, ObjectId, Observed,
    fields::{carry_over, differences},
    object::SECRET,
    render::Rendered,
};

impl<W: Watches> Delivery<'_, W> {
    /// Whether `rendered` is an install over a Secret or a ConfigMap that an uninstall or an unfinished install has left.
    pub async fn finds_kept_keys(&self, release: &Release, rendered: &Rendered) -> Result<bool, Failure> {
        let is_left = |live: Observed| {
            live.is_left_behind() || (self.record.is_some() && live.claim(&self.manager).is_some())
        };
        let all = rendered.manifests.iter().chain(&rendered.hooks).filter(|_| !self.is_upgrade(release));
        for manifest in all.filter(|it| it.id().kind.is_plain_data()) {
            if self.find(manifest).await?.is_some_and(|(id, live)| is_left(Observed::new(&id.kind, &live))) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// `first`, with what the cluster has wherever `second`, another render of it, shows that the chart generates it.
    pub async fn keep_generated(&self, first: &Rendered, second: &Rendered) -> Result<Rendered, Failure> {
        let others: HashMap<_, _> =
            second.manifests.iter().chain(&second.hooks).map(|manifest| (manifest.id(), manifest)).collect();
        let mut kept = first.clone();
        for manifest in kept.manifests.iter_mut().chain(&mut kept.hooks) {
            let paths = others
                .get(&manifest.id())
                .map(|other| differences(manifest.json(), other.json()))
                .unwrap_or_default();
            let own = manifest.clone();
            self.carry_over(manifest, &paths).await?;
            for path in &paths {
                let [first, second] = [Some(&own), others.get(&own.id()).copied()]
                    .map(|manifest| manifest?.json().pointer(path)?.as_str());
                let is_encoded = own.id().kind.pair() == SECRET && path.starts_with("/data/");
                manifest.edit(|object| {
                    if let Some((Value::String(live), renders)) =
                        object.pointer_mut(path).zip(first.zip(second))
                        && let Some(blended) = blend([renders.0, renders.1, live], is_encoded)
                    {
                        *live = blended;
                    }
                });
            }
        }
        self.keep_checksums(&mut kept).await.map(|()| kept)
    }

    /// A checksum in a pod template may cover something that the chart generated and threw away. It is there to restart
    /// the pods when their settings change, so it stays as it is if none do.
    async fn keep_checksums(&self, rendered: &mut Rendered) -> Result<(), Failure> {
        const ANNOTATIONS: &str = "/spec/template/metadata/annotations";
        let is_setting = |id: ObjectId| {
            matches!(id.kind.pair(), SECRET | ("", "ConfigMap")) && !rendered.copies.contains(&id.name)
        };
        for manifest in rendered.manifests.iter().filter(|manifest| is_setting(manifest.id())) {
            let data = |object: &Value| {
                ["data", "binaryData"].map(|map| object[map].as_object().filter(|it| !it.is_empty()).cloned())
            };
            if self.find(manifest).await?.is_none_or(|(_, live)| data(&live.data) != data(manifest.json())) {
                return Ok(());
            }
        }
        for manifest in &mut rendered.manifests {
            let keys = manifest
                .json()
                .pointer(ANNOTATIONS)
                .and_then(Value::as_object)
                .into_iter()
                .flat_map(|it| it.keys());
            let checksums = keys.filter(|key| key.to_lowercase().contains("checksum"));
            let paths: Vec<_> = checksums
                .map(|key| format!("{ANNOTATIONS}/{}", jsonptr::Token::new(key).encoded()))
                .collect();
            self.carry_over(manifest, &paths).await?;
        }
        Ok(())
    }

    async fn carry_over(&self, manifest: &mut Manifest, paths: &[String]) -> Result<(), Failure> {
        if !paths.is_empty()
            && let Some((_, live)) = self.find(manifest).await?
        {
            manifest.edit(|object| carry_over(object, &json!(live), paths.iter().map(String::as_str)));
        }
        Ok(())
    }
}

/// Of a file in which a chart generates only some lines: the first render, with those lines as the live file has them.
fn blend(texts: [&str; 3], is_encoded: bool) -> Option<String> {
    let decode = |text: &str| match is_encoded {
        true => String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok(),
        false => Some(text.to_owned()),
    };
    let [first, second, live] = [decode(texts[0])?, decode(texts[1])?, decode(texts[2])?];
    let [ours, again, theirs] = [&first, &second, &live].map(|text| text.split('\n').collect::<Vec<_>>());
    // Two certificates can have equal lines, and still are generated whole.
    let is_aligned = ours.len() == again.len() && ours.len() == theirs.len() && !first.contains("-----BEGIN");
    let lines = ours
        .iter()
        .zip(again)
        .zip(theirs)
        .map(|((ours, again), theirs)| if *ours == again { again } else { theirs });
    let blended = is_aligned.then(|| lines.collect::<Vec<_>>().join("\n"))?;
    Some(if is_encoded { BASE64_STANDARD.encode(blended) } else { blended })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_lines_that_are_generated_are_kept() {
        let blend = |live| super::blend(["size: 2\nkey: a", "size: 2\nkey: b", live], false);
        assert_eq!(blend("size: 1\nkey: live").unwrap(), "size: 2\nkey: live");
        assert_eq!(blend("key: live"), None);
    }
}
