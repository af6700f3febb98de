//! Finds each installation of Flux among the files, and builds all that it would.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use serde_json::json;
use sower_plan::discovery::seed_name;
use sower_proto::clean_path;

use super::{Applied, Flux, HELM_RELEASE, KUSTOMIZATION, SYSTEM};
use crate::import::peers::{Fleet, Object, kind, scan::place_of, text};

/// A Kustomization can build itself under ever new names.
const MOST_BUILDS: usize = 5_000;

pub(super) fn find(fleet: &mut Fleet, objects: &[Object], seed: &str) -> Vec<Flux> {
    let applied =
        |it: &Object| Applied { value: it.value.clone(), place: it.place.clone(), ..Applied::default() };
    // Only the cluster has them, so they come in files of their own.
    let given = || objects.iter().filter(|it| it.path.is_none() && it.kind().0.is_empty()).map(applied);
    let (folders, mut all) = (folders(fleet, objects), Vec::<Flux>::new());
    for folder in &folders {
        let own = folder.rsplit('/').next().filter(|it| !it.is_empty()).unwrap_or(seed);
        let is_shared = folders.iter().filter(|it| Path::new(it).ends_with(own)).count() > 1;
        let cluster = seed_name(if is_shared { folder.trim_start_matches("clusters/") } else { own });
        let mut flux = Flux { cluster, objects: given().collect(), builds: BTreeMap::new() };
        flux.bootstrap(fleet, folder);
        flux.run(fleet, objects);
        all.push(flux);
    }
    let is_built = |it: &Object| {
        all.iter().flat_map(|flux| &flux.objects).any(|built| {
            kind(&built.value) == it.kind()
                && built.name() == it.name()
                && [built.namespace(), ""].contains(&it.namespace())
        })
    };
    let is_loose = |it: &&Object| match &it.path {
        None => !is_built(it) || it.kind() != KUSTOMIZATION && it.kind() != HELM_RELEASE,
        Some(path) => {
            folders.is_empty()
                && !objects.iter().any(|other| other.name() != it.name() && covers(other, path))
        }
    };
    let mut flux = Flux {
        cluster: seed.to_owned(),
        objects: objects.iter().filter(is_loose).map(applied).collect(),
        builds: BTreeMap::new(),
    };
    flux.adopt_exported();
    flux.run(fleet, objects);
    all.push(flux);
    all
}

/// Whether `object` is a Kustomization with the file at `path` in its folder.
fn covers(object: &Object, path: &str) -> bool {
    let folder = clean_path(text(&object.value, "/spec/path"));
    object.kind() == KUSTOMIZATION
        && object.path.is_some()
        && folder.is_some_and(|it| Path::new(path).starts_with(it))
}

/// The folders that Flux was bootstrapped with, or else that are laid out as such.
fn folders(fleet: &Fleet, objects: &[Object]) -> BTreeSet<String> {
    let read: Vec<_> = objects.iter().filter_map(|it| Some((it, it.path.as_deref()?))).collect();
    let synced = fleet.git.files.keys().filter_map(|path| path.strip_suffix("flux-system/gotk-sync.yaml"));
    let mut all: BTreeSet<_> = synced
        .filter(|folder| read.iter().any(|it| it.1.starts_with(folder)))
        .map(|it| it.trim_end_matches('/').to_owned())
        .collect();
    let is_top = |path: &str| {
        !all.iter().any(|it| Path::new(path).starts_with(it))
            && !read.iter().any(|it| it.0.name() != SYSTEM && covers(it.0, path))
    };
    let usual =
        read.iter().filter(|it| it.0.kind() == KUSTOMIZATION && is_top(it.1)).filter_map(|(_, path)| {
            let above = Path::new(path)
                .ancestors()
                .skip(1)
                .find(|it| it.parent().is_some_and(|above| above.ends_with("clusters")));
            Some(above?.to_str()?.to_owned())
        });
    all.extend(usual.collect::<Vec<_>>());
    all
}

impl Flux {
    /// Adds the Kustomization of `folder`. It is in that folder itself, or else as `flux bootstrap` would have made it.
    fn bootstrap(&mut self, fleet: &mut Fleet, folder: &str) {
        let value = json!({
            "apiVersion": format!("{}/v1", KUSTOMIZATION.0), "kind": KUSTOMIZATION.1,
            "metadata": {"name": SYSTEM, "namespace": SYSTEM},
            "spec": {"path": folder, "prune": true, "sourceRef": {"kind": "GitRepository", "name": SYSTEM}},
        });
        let usual = Applied { value, place: format!("the folder {folder}"), ..Applied::default() };
        let built = self.build(fleet, &usual).map(|it| it.objects).unwrap_or_default();
        let is_own = |it: &Applied, kind_name: &str| {
            kind(&it.value).1 == kind_name && (it.namespace(), it.name()) == (SYSTEM, SYSTEM)
        };
        self.objects.extend(
            built
                .iter()
                .find(|it| is_own(it, "GitRepository"))
                .map(|it| Applied { place: usual.place.clone(), ..it.clone() }),
        );
        let own = built.into_iter().find(|it| is_own(it, KUSTOMIZATION.1));
        self.objects.push(Applied { value: own.map_or(usual.value.clone(), |it| it.value), ..usual });
    }

    /// What `kubectl get` prints says by its labels which Kustomization has applied it.
    fn adopt_exported(&mut self) {
        for place in 0..self.objects.len() {
            let label = |key: &str| {
                &self.objects[place].value["metadata"]["labels"][format!("{}/{key}", KUSTOMIZATION.0)]
            };
            let reference = json!({"name": label("name"), "namespace": label("namespace")});
            self.objects[place].parent =
                self.place_of(KUSTOMIZATION.1, &reference, &self.objects[place]).filter(|it| *it != place);
        }
    }

    /// Builds each Kustomization, and those that it brings. One that lacks something goes last, as another may bring that.
    fn run(&mut self, fleet: &mut Fleet, written: &[Object]) {
        loop {
            let open: Vec<_> = self
                .of_kind(KUSTOMIZATION)
                .map(|it| it.0)
                .filter(|it| !self.builds.contains_key(it))
                .collect();
            let Some(&next) = open.iter().find(|it| self.has_inputs(&self.objects[**it])).or(open.first())
            else {
                return;
            };
            let mut build = match self.builds.len() < MOST_BUILDS {
                true => self.build(fleet, &self.objects[next]),
                false => Err(format!("its cluster has more than the limit of {MOST_BUILDS} Kustomizations")),
            };
            let is_local = self.objects[next].spec()["kubeConfig"].is_null();
            for object in build.iter_mut().flat_map(|it| &mut it.objects) {
                object.parent = Some(next);
                object.place = if object.is_of_flux() {
                    place_of(&object.value, written, &self.objects[next].place)
                } else {
                    String::new()
                };
                let same = self.place_of(kind(&object.value).1, &object.value["metadata"], object);
                match same {
                    _ if !is_local => {}
                    Some(same) if self.builds.contains_key(&same) || same == next => {}
                    Some(same) if object.is_of_flux() => self.objects[same] = object.clone(),
                    // The cluster's own copy is not encrypted.
                    Some(same) if self.objects[same].parent.is_none() => {}
                    _ => self.objects.push(object.clone()),
                }
            }
            self.builds.insert(next, build);
        }
    }
}
