//! A source that is a folder in Git: a chart, a kustomization or manifests.

use globset::{Glob, GlobMatcher};
use serde_json::{Value, json};
use sower_deliver::{
    git::{Node, Staged, manifest_files},
    yaml,
};

use super::{Application, GROUP, clusters::secret_type};
use crate::import::{
    fields::Field,
    peers::{
        AddOn, Fleet, Git, Object,
        checkout::{Remote, below, failed, join},
        items, kind,
        manifests::{self, append, kustomization_in},
        name_for,
        scan::MADE_BY_A_CHART,
        symbol,
    },
};

/// Which files of a folder are read as manifests.
struct Directory {
    recurses: bool,
    include: Option<GlobMatcher>,
    exclude: Option<GlobMatcher>,
}

impl Directory {
    fn new(field: &Field<'_>) -> Result<Self, String> {
        field.at("jsonnet").refuse("sower runs no Jsonnet; commit what it prints")?;
        let glob = |key: &str| {
            let compiled = field.at(key).text()?.map(|it| Glob::new(it).map_err(|error| error.to_string()));
            compiled.map(|it| Ok::<_, String>(it?.compile_matcher())).transpose()
        };
        Ok(Self {
            recurses: field.at("recurse").flag()? == Some(true),
            include: glob("include")?,
            exclude: glob("exclude")?,
        })
    }

    /// Its files in `folder`, by their paths from the top.
    fn files(&self, git: &Git, folder: &str) -> Vec<String> {
        let is_read = |path: &&str| {
            [".yaml", ".yml", ".json", ".jsonnet"].iter().any(|it| path.ends_with(it))
                && (self.recurses || !path.contains('/'))
                && self.include.iter().all(|it| it.is_match(path))
                && !self.exclude.iter().any(|it| it.is_match(path))
        };
        below(&git.files, folder)
            .map(|it| it.0)
            .filter(is_read)
            .filter_map(|it| join(folder, it).ok())
            .collect()
    }

    /// Argo CD passes over a file that does not look like objects.
    fn objects(&self, git: &Git, folder: &str) -> Result<Vec<Value>, String> {
        let mut all = Vec::new();
        for path in self.files(git, folder) {
            let content = match &git.files[&path] {
                _ if path.ends_with(".jsonnet") => {
                    return Err(format!("{path}: sower runs no Jsonnet; commit what it prints"));
                }
                Node::File(content) => content.clone(),
                _ => git.tree.file(&path).map_err(failed)?.unwrap_or_default(),
            };
            let text = yaml::text(&content).map_err(|why| format!("{path}: {why}"))?;
            match yaml::objects(&text) {
                _ if text.contains("+argocd:skip-file-rendering") => {}
                Ok(objects) => all.extend(objects.into_iter().map(Value::Object)),
                Err(why) if ["apiVersion:", "kind:", "metadata:"].iter().all(|it| text.contains(it)) => {
                    return Err(format!("{path}: {why}"));
                }
                Err(_) => {}
            }
        }
        Ok(all)
    }
}

/// Whether `object` is for Argo CD itself, or comes of an earlier import.
fn is_no_add_ons(object: &Value) -> bool {
    let is_argos = secret_type(&Object { value: object.clone(), place: String::new(), path: None }).is_some();
    is_argos
        || matches!(kind(object), (GROUP, "Application" | "ApplicationSet" | "AppProject") | ("sower.dev", _))
}

/// Whether `block` has more than defaults. If not, it counts as read.
fn is_in_use(block: &Field<'_>) -> bool {
    fn says_anything(value: &Value) -> bool {
        match value {
            Value::Object(fields) => fields.values().any(says_anything),
            other => ![json!(null), json!(false), json!(""), json!([])].contains(other),
        }
    }
    let is_in_use = says_anything(block.peek());
    if !is_in_use {
        block.take();
    }
    is_in_use
}

impl Application<'_> {
    /// Whether the folder has anything to install.
    pub(super) fn read_folder(
        &self,
        fleet: &mut Fleet,
        source: &Field<'_>,
        sources: &[Field<'_>],
        add_on: &mut AddOn,
    ) -> Result<bool, String> {
        let path = join("", &symbol::untyped(source.at("path").text()?.unwrap_or_default()))?;
        let remote = self.argo.remote(fleet, source, &[&path], add_on)?;
        let (helm, kustomize, directory) =
            (source.at("helm"), source.at("kustomize"), source.at("directory"));
        let folders = match remote.is_checkout {
            true => fleet.git.tree.matches(&symbol::as_placeholders(&path), true).map_err(failed)?,
            false => Vec::new(),
        };
        let has = |name: &str| {
            folders
                .iter()
                .filter(|it| join(it, name).is_ok_and(|file| fleet.git.files.contains_key(&file)))
                .count()
        };
        if folders
            .iter()
            .flat_map(|it| below(&fleet.git.files, it))
            .any(|it| it.0.starts_with(".argocd-source"))
        {
            return Err(
                "its folder has an .argocd-source file; move what that sets into the Application".to_owned()
            );
        }
        // An Application that has been synced says what it has found.
        let found = self.object["status"]["sourceType"].as_str().unwrap_or_default();
        // Argo CD drops a block that has only defaults. Of a chart and a kustomization, it takes the second.
        let [is_helm, is_kustomize, is_directory] = [&helm, &kustomize, &directory].map(is_in_use);
        let is_chart = has("Chart.yaml") > 0
            && folders.iter().all(|it| kustomization_in(&fleet.git.files, it).is_none());
        if is_helm || found == "Helm" || (!is_directory && !is_kustomize && is_chart) {
            let makes_applications = |node: &Node| match node {
                Node::File(it) => String::from_utf8_lossy(it).contains("\nkind: Application"),
                _ => false,
            };
            if folders
                .iter()
                .flat_map(|it| below(&fleet.git.files, &format!("{it}/templates")))
                .any(|it| makes_applications(it.1))
            {
                return Err(MADE_BY_A_CHART.to_owned());
            }
            add_on.spec["source"]["git"] =
                json!({"repository": fleet.git.repository(&remote, &mut add_on.notes)?, "path": path});
            return self.read_helm(fleet, &helm, Some((&remote, &path)), sources, add_on).map(|()| true);
        }
        add_on.name = name_for(self.name());
        add_on.namespace.take_if(|it| it == "*");
        let directory = Directory::new(&directory)?;
        if !remote.is_checkout || symbol::is_in(&path) {
            let is_kustomization = kustomize.peek().is_object() || found == "Kustomize";
            kustomize.refuse(
                "sower must build that to follow it; import it in a \
                 checkout of its repository, with a fixed path",
            )?;
            return unbuilt(
                &mut fleet.git,
                &remote,
                (&path, &folders),
                (&directory, is_kustomization),
                add_on,
            );
        }
        if folders.is_empty() {
            return Err(format!("the checkout has no folder {path}"));
        }
        let mut wanted = match kustomization_in(&fleet.git.files, &path).filter(|_| !is_directory) {
            Some(_) => {
                let edits = edits(&kustomize)?;
                manifests::build(&fleet.git, &fleet.git.files, &path, |it| edit(it, edits))?
            }
            None => directory.objects(&fleet.git, &path)?,
        };
        let is_imported = |it: &Value| {
            self.argo
                .objects
                .iter()
                .any(|other| other.kind() == kind(it) && other.name() == it["metadata"]["name"])
        };
        if let Some(unseen) = wanted
            .iter()
            .find(|it| kind(it).1.starts_with("Application") && is_no_add_ons(it) && !is_imported(it))
        {
            let name = unseen["metadata"]["name"].as_str().unwrap_or_default();
            return Err(format!(
                "it makes the {} {name}, which is not among the paths; add \
                     {path}, or what `kubectl get -o yaml` prints",
                kind(unseen).1
            ));
        }
        wanted.retain(|it| !is_no_add_ons(it));
        if wanted.iter().any(|it| symbol::is_in(&it.to_string())) {
            return Err("its kustomize options differ by cluster; import Argo CD's cluster Secrets with it"
                .to_owned());
        }
        if wanted.is_empty() {
            return Ok(false);
        }
        manifests::set_source(&mut fleet.git, add_on, Some((&remote, &path)), wanted).map(|()| true)
    }
}

/// For a folder of another repository, or one of `folders` for each cluster. It is referred to if sower reads it as Argo CD does.
fn unbuilt(
    git: &mut Git,
    remote: &Remote,
    (path, folders): (&str, &[String]),
    (directory, is_kustomization): (&Directory, bool),
    add_on: &mut AddOn,
) -> Result<bool, String> {
    let is_built = |folder: &&String| kustomization_in(&git.files, folder).is_some() && !directory.recurses;
    let is_empty = |folder: &String| {
        !is_built(&folder) && directory.objects(git, folder).is_ok_and(|all| all.iter().all(is_no_add_ons))
    };
    if !folders.is_empty() && folders.iter().all(is_empty) {
        return Ok(false);
    }
    let is_read_alike = |folder: &String| match is_built(&folder) {
        true => Staged::new(&git.tree, folder).is_ok(),
        false => manifest_files(&git.tree, folder)
            .is_ok_and(|all| all.into_keys().eq(directory.files(git, folder))),
    };
    let is_whole = directory.recurses && directory.include.is_none() && directory.exclude.is_none();
    match folders {
        [] if is_kustomization || is_whole => {}
        [] => {
            let fix = "import it in a checkout of its repository, or give it \
                 `directory: {recurse: true}` if it has no subfolders";
            return Err(format!(
                "sower cannot see its folder, and may read more of it than Argo CD does; {fix}"
            ));
        }
        _ if folders.iter().all(is_read_alike) => {}
        _ => {
            return Err("sower would read other files of its folders than Argo CD \
             does; import Argo CD's cluster Secrets with it"
                .to_owned());
        }
    }
    add_on.spec["source"]["git"] =
        json!({"repository": git.repository(remote, &mut add_on.notes)?, "path": path});
    Ok(true)
}

/// What `kustomize` sets in the kustomization, by its fields there.
fn edits(kustomize: &Field<'_>) -> Result<Value, String> {
    let mut edits = json!({});
    for key in ["namePrefix", "nameSuffix", "namespace", "commonAnnotations", "patches", "components"] {
        Some(kustomize.at(key).take()).filter(|it| !it.is_null()).inspect(|it| edits[key] = (*it).clone());
    }
    let labels = json!({
        "pairs": kustomize.at("commonLabels").map()?,
        "includeSelectors": kustomize.at("labelWithoutSelector").flag()? != Some(true),
        "includeTemplates": kustomize.at("labelIncludeTemplates").flag()? == Some(true),
    });
    edits["labels"] = [labels].into_iter().filter(|it| it["pairs"] != json!({})).collect();
    edits["images"] = kustomize.at("images").texts()?.into_iter().map(image).collect();
    let count = |it: &Value| it.as_u64().or_else(|| it.as_str()?.parse().ok());
    let replicas = kustomize.at("replicas").items()?;
    edits["replicas"] = replicas
        .iter()
        .map(|it| json!({"name": it.at("name").take(), "count": count(it.at("count").take())}))
        .collect();
    for key in ["version", "forceCommonLabels", "forceCommonAnnotations"] {
        kustomize.at(key).take();
    }
    Ok(edits)
}

/// `[NAME=]IMAGE[:TAG][@DIGEST]`, as for `kustomize edit set image`.
fn image(written: &str) -> Value {
    let (name, new) = written.split_once('=').map_or((None, written), |(name, new)| (Some(name), new));
    let (new, digest) = new.split_once('@').map_or((new, None), |(new, digest)| (new, Some(digest)));
    let (new, tag) = new
        .rsplit_once(':')
        .filter(|it| !it.1.contains('/'))
        .map_or((new, None), |(new, tag)| (new, Some(tag)));
    json!({"name": name.unwrap_or(new), "newName": name.map(|_| new), "newTag": tag, "digest": digest})
}

fn edit(kustomization: &mut Value, mut edits: Value) {
    for (key, value) in edits.as_object_mut().into_iter().flatten() {
        match value.take() {
            Value::Array(mut more) => {
                // In an image, `*` keeps what the kustomization has.
                for new in more.iter_mut().filter(|_| key == "images") {
                    let old = items(&kustomization[key])
                        .find(|it| it["name"] == new["name"])
                        .cloned()
                        .unwrap_or_default();
                    new.as_object_mut()
                        .into_iter()
                        .flatten()
                        .filter(|it| it.1 == "*")
                        .for_each(|(field, it)| *it = old[field].clone());
                }
                // One with the name of an entry takes its place.
                if let Some(Value::Array(own)) = kustomization.get_mut(key) {
                    own.retain(|it| it["name"].is_null() || more.iter().all(|new| new["name"] != it["name"]));
                }
                append(kustomization, key, more);
            }
            value => crate::import::peers::merge(&mut kustomization[key], &value),
        }
    }
}
