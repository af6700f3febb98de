//! The generators of an ApplicationSet.

use globset::GlobBuilder;
use serde_json::{Value, json};

use super::{Argo, Clusters};
use crate::import::peers::{
    Git,
    checkout::first_document,
    entries, items, merge,
    seeds::Seeds,
    symbol,
    template::{self, Dialect, normalize, parameter_text},
    text,
};

const MOST_CASES: usize = 20_000;
/// Merges can double their cases with each generator, and each case of those costs a selector.
const MOST_OVERRIDES: usize = 256;

/// The parameters of one Application, or of one for each of some clusters.
#[derive(Clone)]
pub(super) struct Case {
    /// Those clusters, if a cluster generator has had a part in it.
    pub(super) seeds: Option<Seeds>,
    pub(super) params: Value,
}

pub(super) struct Generators<'a> {
    pub(super) argo: &'a Argo<'a>,
    pub(super) git: &'a Git,
    pub(super) dialect: Dialect,
    /// Whether the cluster generator gives each known cluster, and not any.
    pub(super) one_by_one: bool,
    pub(super) notes: Vec<String>,
}

impl Case {
    /// The same for those of its clusters that are among `seeds`. `None` if there can be none.
    fn within(self, seeds: &Seeds) -> Option<Self> {
        let seeds = match self.seeds {
            None if *seeds == Seeds::default() => None,
            own => Some(own.unwrap_or_default().and(seeds)?),
        };
        Some(Self { seeds, ..self })
    }
}

impl Generators<'_> {
    pub(super) fn run(&mut self, generator: &Value, depth: usize) -> Result<Vec<Case>, String> {
        let [(sort, spec)] =
            entries(generator).filter(|it| it.0 != "selector" && !it.1.is_null()).collect::<Vec<_>>()[..]
        else {
            return Err("each generator must be of one sort, as in `clusters: {}`".to_owned());
        };
        let (cases, known): (_, &[_]) = match &**sort {
            "list" => (self.list(spec)?, &["elements", "elementsYaml"]),
            "clusters" => (self.clusters(spec)?, &["selector", "values"]),
            "git" => (
                self.git(spec)?,
                &[
                    "repoURL",
                    "revision",
                    "directories",
                    "files",
                    "pathParamPrefix",
                    "values",
                    "requeueAfterSeconds",
                ],
            ),
            "matrix" | "merge" if depth > 1 => {
                return Err("Argo CD nests a matrix or a merge only once".to_owned());
            }
            "matrix" => (self.matrix(spec, depth)?, &["generators"]),
            "merge" => (self.merge(spec, depth)?, &["generators", "mergeKeys"]),
            _ => {
                return Err(format!(
                    "sower has no {sort} generator; import the Applications that \
                         it has made, from `kubectl get -o yaml`"
                ));
            }
        };
        if let Some((key, _)) =
            entries(spec).find(|it| it.0 != "template" && !known.contains(&&**it.0) && *it.1 != false)
        {
            return Err(format!(
                "sower does not know {key} of the {sort} generator; import the Applications that it has made"
            ));
        }
        if cases.len() > MOST_CASES {
            return Err(format!("its generators give more than the limit of {MOST_CASES} Applications"));
        }
        let Some(selector) = Seeds::parse(&generator["selector"])? else { return Ok(Vec::new()) };
        let passing = cases.into_iter().map(|case| {
            Ok(selector
                .through(|key| parameter_text(&case.params, key))?
                .and_then(|seeds| case.within(&seeds)))
        });
        passing.filter_map(Result::transpose).collect()
    }

    fn list(&self, spec: &Value) -> Result<Vec<Case>, String> {
        let written =
            symbol::documents(text(spec, "/elementsYaml")).map_err(|why| format!("elementsYaml: {why}"))?;
        let each = items(&spec["elements"]).chain(written.iter().flat_map(items)).map(|element| {
            let is_text = |(key, it): (&String, &Value)| it.is_string() || key == "values";
            match element.is_object() && (self.dialect != Dialect::Plain || entries(element).all(is_text)) {
                true => Ok(Case { seeds: None, params: element.clone() }),
                false => Err("an element of its list is not a map of strings".to_owned()),
            }
        });
        each.collect()
    }

    /// A generator's `values` may use its other parameters.
    fn with_values(&self, mut params: Value, spec: &Value) -> Result<Value, String> {
        if spec["values"].is_object() {
            let values = template::render_all(&spec["values"], &params, self.dialect)?;
            merge(&mut params["values"], &values);
        }
        Ok(params)
    }

    fn clusters(&self, spec: &Value) -> Result<Vec<Case>, String> {
        let all = self.argo.clusters.generate(&spec["selector"], self.one_by_one)?.into_iter();
        all.map(|(seeds, params)| Ok(Case { seeds: Some(seeds), params: self.with_values(params, spec)? }))
            .collect()
    }

    fn git(&mut self, spec: &Value) -> Result<Vec<Case>, String> {
        let are_files = items(&spec["directories"]).next().is_none();
        let rules: Vec<_> = items(&spec[if are_files { "files" } else { "directories" }]).collect();
        let patterns: Vec<_> = rules.iter().map(|it| text(it, "/path")).collect();
        if patterns.iter().any(|it| symbol::is_in(it)) {
            return Err("its Git generator reads other files for each cluster; \
                 import Argo CD's cluster Secrets with it"
                .to_owned());
        }
        let starts: Vec<_> =
            patterns.iter().map(|it| it.split(['*', '?', '[']).next().unwrap_or_default()).collect();
        let url = text(spec, "/repoURL");
        if !(self.git.is_checkout(url, &starts) || (symbol::is_in(url) && !self.git.files.is_empty())) {
            return Err("its Git generator reads a repository that is not among the \
                 paths; import it in a checkout of that"
                .to_owned());
        }
        let revision = Some(text(spec, "/revision")).filter(|it| !it.is_empty()).unwrap_or("HEAD");
        self.notes.push(format!(
            "its Git generator is written out for the working tree, which must be \
             at {revision}; a new file needs a Package of its own"
        ));
        // Files are found as by git, whose `*` crosses folders.
        let glob = |pattern: &&str| {
            GlobBuilder::new(&pattern.replace("**", "*")).literal_separator(!are_files).build()
        };
        let globs = patterns
            .iter()
            .map(|it| Ok(glob(it)?.compile_matcher()))
            .collect::<Result<Vec<_>, globset::Error>>();
        let globs = globs.map_err(|error| error.to_string())?;
        let is_wanted = |path: &str| {
            let fitting: Vec<_> = rules
                .iter()
                .zip(&globs)
                .filter(|it| it.1.is_match(path))
                .map(|it| it.0["exclude"] == true)
                .collect();
            !fitting.is_empty() && !fitting.contains(&true)
        };
        let mut found = Vec::new();
        if are_files {
            for (path, node) in self.git.files.iter().filter(|it| is_wanted(it.0)) {
                let first = first_document(path, node)?.unwrap_or(json!({}));
                let (folder, name) = path.rsplit_once('/').unwrap_or((".", path));
                found.extend(
                    first
                        .as_array()
                        .cloned()
                        .unwrap_or(vec![first])
                        .into_iter()
                        .map(|it| (folder, Some(name), it)),
                );
            }
        } else {
            let folders =
                self.git.files.keys().flat_map(|path| path.match_indices('/').map(|(at, _)| &path[..at]));
            let shown =
                folders.filter(|it| !it.split('/').any(|step| step.starts_with('.')) && is_wanted(it));
            found.extend(
                shown.collect::<std::collections::BTreeSet<_>>().into_iter().map(|it| (it, None, json!({}))),
            );
        }
        let each = found.into_iter().map(|(folder, file, mut params)| {
            if !params.is_object() {
                return Err(format!("{folder}/{} is not a map of parameters", file.unwrap_or_default()));
            }
            merge(&mut params, &self.path_params(text(spec, "/pathParamPrefix"), folder, file));
            Ok(Case { seeds: None, params: self.with_values(params, spec)? })
        });
        each.collect()
    }

    fn path_params(&self, prefix: &str, folder: &str, file: Option<&str>) -> Value {
        let (base, segments) = (folder.rsplit('/').next().unwrap_or(folder), folder.split('/'));
        let mut path = json!({"basename": base, "basenameNormalized": normalize(base)});
        file.inspect(|name| {
            merge(&mut path, &json!({"filename": name, "filenameNormalized": normalize(name)}));
        });
        if self.dialect != Dialect::Plain {
            (path["path"], path["segments"]) = (folder.into(), segments.collect());
            return if prefix.is_empty() { json!({"path": path}) } else { json!({prefix: {"path": path}}) };
        }
        let own = format!("{prefix}.path").trim_start_matches('.').to_owned();
        let named = entries(&path).map(|(key, it)| (format!("{own}.{key}"), it.clone()));
        let numbered = segments.enumerate().map(|(place, it)| (format!("{own}[{place}]"), it.into()));
        Value::Object(named.chain(numbered).chain([(own.clone(), folder.into())]).collect())
    }

    fn matrix(&mut self, spec: &Value, depth: usize) -> Result<Vec<Case>, String> {
        let [first, second] = items(&spec["generators"]).collect::<Vec<_>>()[..] else {
            return Err("a matrix must have two generators".to_owned());
        };
        let mut all = Vec::new();
        for outer in self.run(first, depth + 1)? {
            for mut inner in
                self.run(&template::render_all(second, &outer.params, self.dialect)?, depth + 1)?
            {
                if outer.seeds.is_some() && inner.seeds.is_some() {
                    return Err(
                        "its matrix pairs clusters with clusters; import the Applications that it has made"
                            .to_owned(),
                    );
                }
                merge(&mut inner.params, &outer.params);
                all.push(Case { seeds: inner.seeds.or(outer.seeds.clone()), params: inner.params });
            }
            if all.len() > MOST_CASES {
                break;
            }
        }
        Ok(all)
    }

    /// The first generator chooses, and each later one overrides where all keys agree. That may be on some of a case's clusters.
    fn merge(&mut self, spec: &Value, depth: usize) -> Result<Vec<Case>, String> {
        let (mut generators, keys) = (
            items(&spec["generators"]),
            items(&spec["mergeKeys"]).filter_map(Value::as_str).collect::<Vec<_>>(),
        );
        let first = generators
            .next()
            .filter(|_| !keys.is_empty())
            .ok_or("a merge must have generators and mergeKeys")?;
        let mut cases = self.run(first, depth + 1)?;
        let most = cases.len() + MOST_OVERRIDES;
        for generator in generators {
            for over in self.run(generator, depth + 1)? {
                let each = cases.into_iter().map(|case| self.override_with(case, &over, &keys));
                cases = each.collect::<Result<Vec<_>, _>>()?.concat();
                if cases.len() > most {
                    return Err(format!(
                        "its merge tells more than the limit of {MOST_OVERRIDES} sorts of cluster apart"
                    ));
                }
            }
        }
        Ok(cases)
    }

    fn override_with(&self, case: Case, over: &Case, keys: &[&str]) -> Result<Vec<Case>, String> {
        const UNKNOWN: &str = "its merge goes by what only the clusters' Secrets say; import those with it";
        let (mut agreeing, mut is_by_cluster) = (Some(Seeds::default()), false);
        for key in keys {
            let [own, other] = [&case, over].map(|it| parameter_text(&it.params, key));
            let seeds = match [&own, &other].map(|it| it.as_deref().is_some_and(symbol::is_in)) {
                [false, false] => (own == other).then(Seeds::default),
                [true, true] if own == other => {
                    is_by_cluster |= own.as_deref().is_some_and(Clusters::is_any);
                    over.seeds.clone()
                }
                [true, false] if *key == "server" => {
                    Some(self.argo.clusters.find("", &other.unwrap_or_default())?)
                }
                [true, false] => Seeds::labelled(key, &other.unwrap_or_default()).through(|_| own.clone())?,
                _ => return Err(UNKNOWN.to_owned()),
            };
            agreeing = agreeing.zip(seeds).and_then(|(a, b)| a.and(&b));
        }
        if !self.one_by_one && over.seeds.is_some() && !is_by_cluster {
            return Err(UNKNOWN.to_owned());
        }
        let mut merged = case.clone();
        merge(&mut merged.params, &over.params);
        let Some(agreeing) = agreeing.filter(|_| merged.params != case.params) else { return Ok(vec![case]) };
        let others = case.seeds.iter().flat_map(|it| it.without(&agreeing));
        let others = others.map(|seeds| Case { seeds: Some(seeds), params: case.params.clone() });
        Ok(others.chain(merged.within(&agreeing)).collect())
    }
}
