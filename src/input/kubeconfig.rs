//! Cuts a user's kubeconfig down to what a Seed needs.

use std::path::Path;

use anyhow::{Context, anyhow};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use sower_deliver::connect::{KubeContext, check_kubeconfig};

use super::{bytes, label, text};
use crate::suggest;

/// One context of the file at `path`, with the files that it names inlined and no other credentials.
pub(crate) fn for_seed(path: &Path, context: Option<&str>) -> anyhow::Result<String> {
    let unusable = |why: String| anyhow!("cannot use {}: {why}", label(path));
    let file = bytes(path)?;
    let KubeContext { mut cluster, mut user } = KubeContext::read(&file, context).map_err(|why| {
        let names = KubeContext::names(&file);
        let all = format!("--from-context takes one of {}", names.join(", "));
        match !names.is_empty() && context.is_none_or(|asked| names.iter().all(|name| name != asked)) {
            true => unusable(format!(
                "{why}; {}",
                context.map_or(all.clone(), |context| suggest::or(context, &names, &all))
            )),
            false => unusable(why),
        }
    })?;

    // As in kubectl, inline data wins, and a relative path starts at the kubeconfig.
    let inline = |fields: &mut Value, from: &str, to: &str| -> anyhow::Result<()> {
        let file = fields.as_object_mut().and_then(|fields| fields.remove(from));
        if let Some(file) =
            file.as_ref().and_then(Value::as_str).filter(|path| !path.is_empty() && fields[to].is_null())
        {
            let file = path.parent().unwrap_or(path).join(file);
            let content = bytes(&file).with_context(|| format!("{from} in {}", label(path)))?;
            fields[to] = match to {
                "token" => text(&file, &content)?.trim().into(),
                _ => BASE64_STANDARD.encode(content).into(),
            };
        }
        Ok(())
    };
    inline(&mut cluster, "certificate-authority", "certificate-authority-data")?;
    inline(&mut user, "client-certificate", "client-certificate-data")?;
    inline(&mut user, "client-key", "client-key-data")?;
    inline(&mut user, "tokenFile", "token")?;

    let mut kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "seed",
        "contexts": [{"name": "seed", "context": {"cluster": "seed", "user": "seed"}}],
        "clusters": [{"name": "seed", "cluster": cluster}],
        "users": [{"name": "seed", "user": user}],
    });
    kubeconfig.sort_all_objects();
    let kubeconfig = format!("{kubeconfig:#}\n");
    check_kubeconfig(kubeconfig.as_bytes()).map_err(unusable)?;
    Ok(kubeconfig)
}
