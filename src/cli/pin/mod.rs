//! `sower pin` and `sower unpin`.

mod edit;

use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use sower_fleet::{Mirror, SYNC_MANAGER, read_target};
use sower_plan::{Index, StoreExt, history};
use sower_proto::{
    Candidate, Installation, LabelSelector, MetaExt, OrderRecord, PackageRelease, Seed, digest, names,
    short_digest,
};

use self::edit::{AddOn, Edit};
use super::{
    HubArgs, complete, hub, orders,
    output::{self, Report, plain},
};
use crate::{overview::Selection, suggest};

const AT_ONCE: usize = 16;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  sower unpin eu-1 ingress\n  sower unpin -l region=eu ingress")]
pub(super) struct Choice {
    /// The Seed; leave it out with -l
    #[arg(value_name = "SEED", add = complete::seeds())]
    first: String,
    /// The add-on, as NAME or NAMESPACE/NAME
    #[arg(value_name = "NAME", required_unless_present = "selector", conflicts_with = "selector", add = complete::packages())]
    second: Option<String>,
    /// All Seeds with these labels that have the add-on
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<LabelSelector>,
    #[command(flatten)]
    reason: orders::Reason,
    /// Print what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Report,
}

#[derive(clap::Args)]
pub(super) struct Pin {
    /// A chart version, commit, revision or number from `sower history` [default: what runs]
    #[arg(long, value_name = "VERSION")]
    to: Option<String>,
    #[command(flatten)]
    choice: Choice,
}

impl Choice {
    fn name(&self) -> &str {
        self.second.as_ref().unwrap_or(&self.first)
    }

    fn seeds(&self, index: &Index) -> anyhow::Result<Vec<Arc<Seed>>> {
        if self.selector.is_none() {
            let seed = index
                .seed(&self.first)
                .ok_or_else(|| suggest::missing("Seed", &self.first, index.seeds.keys()))?;
            return Ok(vec![seed.clone()]);
        }
        let selection = Selection { seeds: self.selector.as_ref(), package: None };
        selection.check(index)?;
        Ok(index
            .seeds
            .readable()
            .filter(|it| selection.has_seed(it.metadata.name(), index))
            .cloned()
            .collect())
    }

    /// The add-on on `seed`, and whether another there has its name. With a selector, a seed may lack it.
    fn on(&self, seed: &Seed, index: &Index) -> anyhow::Result<Option<(Arc<Installation>, AddOn)>> {
        let name = seed.metadata.name();
        let hosts: std::collections::BTreeSet<_> =
            index.installations.hosts_of(name).map(String::as_str).chain([name]).collect();
        let all = hosts.into_iter().flat_map(|host| index.installations.on(host).readable());
        let all: Vec<_> =
            all.filter(|it| it.spec.subject() == name && it.spec.package().is_some()).cloned().collect();
        if self.selector.is_some() && !all.iter().any(|it| hub::is_called(it, self.name())) {
            return Ok(None);
        }
        let chosen = hub::called(all.clone(), name, self.name())?.remove(0);
        let has_namesake = all.iter().filter(|it| it.spec.name == chosen.spec.name).count() > 1;
        let add_on =
            AddOn { name: chosen.spec.name.clone(), namespace: chosen.spec.namespace.clone(), has_namesake };
        Ok(Some((chosen, add_on)))
    }
}

/// One seed's part of the order.
struct Step {
    seed: String,
    package: Option<String>,
    edit: Edit,
    /// Such as "to 1.2.0".
    detail: String,
}

pub(super) async fn pin(Pin { to, choice }: &Pin, hub: &HubArgs) -> anyhow::Result<()> {
    let (mirror, mut steps, mut known) = (hub.mirror().await?, Vec::new(), Vec::new());
    let index = mirror.view(|snapshot| snapshot.index.clone());
    // All are worked out first, so that a slip changes none.
    for seed in choice.seeds(&index)? {
        let (name, Some((installation, add_on))) = (seed.metadata.name(), choice.on(&seed, &index)?) else {
            continue;
        };
        let release = release(&installation, to.as_deref(), &mirror, &index, &mut known).await;
        let release = release.with_context(|| format!("nothing is pinned: Seed {name}"))?;
        let (detail, package) =
            (format!("to {}", index.known_as(&release.release)), Some(release.release.package.clone()));
        let reason = choice.reason.reason.clone().unwrap_or_default();
        let edit = Edit::Pin {
            add_on,
            revision: release.release.revision.clone(),
            inputs: release.inputs(),
            reason,
        };
        edit.steps(&seed).with_context(|| format!("nothing is pinned: Seed {name}"))?;
        steps.push(Step { seed: name.to_owned(), package, edit, detail });
    }
    if steps.is_empty() {
        bail!(
            "no Seed with these labels has an add-on {}; `sower versions` lists those that they have",
            plain(choice.name())
        );
    }
    carry_out(choice, "pin", steps, &mirror).await
}

pub(super) async fn unpin(choice: &Choice, hub: &HubArgs) -> anyhow::Result<()> {
    let (mirror, mut steps) = (hub.look().await?, Vec::new());
    let index = mirror.view(|snapshot| snapshot.index.clone());
    for seed in choice.seeds(&index)? {
        // An override may outlast its add-on.
        let unused = seed.spec.overrides.iter().rfind(|it| it.name == choice.name() && it.pins());
        let (package, add_on) = match (choice.on(&seed, &index), unused) {
            (Ok(Some((installation, add_on))), _) => (installation.spec.package().map(str::to_owned), add_on),
            (Err(error), None) => return Err(error),
            (Err(error), Some(_))
                if seed.spec.overrides.iter().filter(|it| it.name == choice.name() && it.pins()).count()
                    > 1 =>
            {
                return Err(error);
            }
            (_, Some(it)) => (
                None,
                AddOn {
                    name: it.name.clone(),
                    namespace: it.namespace.clone().unwrap_or_default(),
                    has_namesake: false,
                },
            ),
            (Ok(None), None) => continue,
        };
        let edit = Edit::Unpin(add_on);
        if !edit.steps(&seed)?.is_empty() {
            let detail = edit.kept_package(&seed).map(|it| format!("keeps Package {it}")).unwrap_or_default();
            steps.push(Step { seed: seed.metadata.name().to_owned(), package, edit, detail });
        }
    }
    carry_out(choice, "unpin", steps, &mirror).await
}

/// The release that `typed` names, or else the one that runs. `known` are the targets that have been read.
async fn release(
    installation: &Installation,
    typed: Option<&str>,
    mirror: &Mirror,
    index: &Index,
    known: &mut Vec<history::Target>,
) -> anyhow::Result<Candidate> {
    let spec = &installation.spec;
    anyhow::ensure!(!installation.is_let_go(), "it is ejected");
    let entry: &PackageRelease = if let Some(typed) = typed {
        let releases =
            spec.package().and_then(|name| index.package(name)).map(|it| it.releases()).unwrap_or_default();
        super::rollout::find(typed, spec.package().unwrap_or_default(), releases, false, index)?
    } else {
        let runs = index.run_by(installation).context("it runs nothing yet; name a release with --to")?;
        let is_run =
            |it: &Candidate| match installation.last_applied().filter(|last| !last.release.is_empty()) {
                Some(last) => last.release == short_digest(digest(&it.release)),
                None => it.release.revision == runs.revision,
            };
        if let Some(running) = spec.running().into_iter().chain(spec.last_good.clone()).find(is_run) {
            return Ok(running);
        }
        let entry = installation.last_applied().and_then(|last| history::release_of(last, None, index));
        entry.with_context(|| {
            format!("the history no longer has {runs}, which it runs; name a release with --to")
        })?
    };
    if known.iter().all(|it| it.release != *entry) {
        let target = read_target(mirror.client(), &index.namespace, entry).await?;
        known.push(target.with_context(|| format!("the values of {} are no longer kept", entry.known_as()))?);
    }
    let target = known.iter().find(|it| it.release == *entry).context("the release has gone")?;
    let candidate = target.on(installation, index).map_err(|why| anyhow!(why.message))?;
    if let Some((typed, revision)) = typed.zip(index.revisions.read(&entry.revision)) {
        let is_typed = |version: &str| version.trim_start_matches('v') == typed.trim_start_matches('v');
        let own = revision.chart_version(&candidate.release).unwrap_or_default();
        anyhow::ensure!(
            is_typed(own) || !revision.chart_versions().into_iter().any(is_typed),
            "in release {} an overlay gives it {own}; name a release by its number in `sower history`",
            entry.number
        );
    }
    Ok(candidate)
}

async fn carry_out(choice: &Choice, action: &str, steps: Vec<Step>, mirror: &Mirror) -> anyhow::Result<()> {
    let (client, name) = (mirror.client(), plain(choice.name()));
    let order = if choice.dry_run || steps.is_empty() {
        None
    } else {
        Some(choice.reason.order(client, action).await)
    };
    let each = steps.iter().map(async |step| {
        let Some(order) = order.clone() else { return Ok(None) };
        let order = OrderRecord { package: step.package.clone(), detail: step.detail.clone(), ..order };
        orders::give(client, &step.seed, &order, |seed: &Seed| step.edit.steps(seed))
            .await
            .map(|seed| applier(&seed, &step.edit))
    });
    let results: Vec<anyhow::Result<_>> = stream::iter(each).buffered(AT_ONCE).collect().await;
    let (mut lines, mut seeds, mut failure) = (Vec::new(), Vec::new(), None);
    for (Step { seed, detail, .. }, result) in steps.iter().zip(results) {
        match result {
            Err(error) => failure = failure.or(Some(error)),
            Ok(applier) => {
                let is = if choice.dry_run { "would be" } else { "is" };
                lines.push(plain(&match action {
                    "pin" => {
                        format!("{name} on Seed {seed} {is} pinned {detail}, with its values and Secrets")
                    }
                    _ if !detail.is_empty() => {
                        format!("{name} on Seed {seed} {is} unpinned, and {detail} by its override")
                    }
                    _ => format!("{name} on Seed {seed} {is} unpinned, and follows the fleet again"),
                }));
                applier.inspect(|applier| output::note(&plain(&format!("note: {applier} applies the overrides of Seed {seed}, and will undo this; change its file too"))));
                seeds.push(json!({"seed": seed, "to": detail.strip_prefix("to ")}));
            }
        }
    }
    lines.extend(steps.is_empty().then(|| format!("{name} is not pinned there")));
    let json = json!({"action": action, "name": choice.name(), "seeds": Value::from(seeds), "dryRun": choice.dry_run});
    output::print(&choice.format.either(&lines.join("\n"), &json))?;
    failure.map_or(Ok(()), Err)
}

/// Who applies the `overrides` of `seed` from a file, and would undo `edit`. sower's own `sync` keeps what `sower pin` has set.
fn applier(seed: &Seed, edit: &Edit) -> Option<String> {
    let appliers = seed.metadata.managed_fields.iter().flatten().filter(|it| {
        it.operation.as_deref() == Some("Apply")
            && it.fields_v1.as_ref().is_some_and(|it| it.0["f:spec"]["f:overrides"].is_object())
    });
    appliers
        .filter_map(|it| it.manager.clone())
        .find(|manager| manager != SYNC_MANAGER || edit.meets_written_pin(seed))
        .or_else(|| {
            let applied =
                names::annotation(&seed.metadata, "kubectl.kubernetes.io/last-applied-configuration")?;
            let has_list = serde_json::from_str::<Value>(applied).ok()?["spec"]["overrides"].is_array();
            has_list.then(|| "`kubectl apply`, or a tool that works like it,".to_owned())
        })
}
