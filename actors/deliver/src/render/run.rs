//! One render of one release, and the further ones that show what it has made of Secrets and of `lookup`.

use sower_proto::{ConditionReason, PackageRevisionSpec, digest, stalled};

use super::{
    Content, Helm, RenderRequest, Rendered, chart,
    decoy::{self, FakeSecret},
    finish::Finish,
    helm::Job,
    invalid,
    lookup_proxy::LookupProxy,
    output,
    redact::{redact, strings},
    values,
};
use crate::{Failure, ObjectId, off_thread, render::request::ExtraInputs};

#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    pub(super) helm: &'a Helm,
    pub(super) revision: &'a PackageRevisionSpec,
    pub(super) order: &'a RenderRequest<'a>,
    pub(super) lookup_proxy: Option<&'a LookupProxy>,
}

impl Run<'_> {
    /// Its error quotes no Secret.
    pub(super) async fn render(self) -> Result<Rendered, Failure> {
        let why = match self.plain().await {
            Err(failure) if failure.is(ConditionReason::InvalidPackage) => failure.0.message,
            result => return result,
        };
        let why = match self.reads_secrets() {
            true => decoy::explain(
                &why,
                self.with(FakeSecret::Blank).await.err().as_ref().map(|it| &*it.0.message),
            ),
            false => why,
        };
        let (package, release) = (&self.revision.content, self.order.release);
        // Values that are written out may be passwords too.
        let (mut written, overlays) = (Vec::new(), package.overlays.iter().map(|it| &it.values));
        let given = overlays
            .chain([&package.values, &release.values, &release.seed_values])
            .chain(self.order.secret_values);
        given.flat_map(|it| it.0.values()).for_each(|value| strings(value, &mut written));
        let (package, why) = (&release.package, redact(&why, &written));
        Err(Failure(stalled!(
            RenderFailed,
            "Package {package} does not render: {why}; correct it or its values"
        )))
    }

    /// Notes in `rendered`, which this run has given, which of its parts come from Secrets.
    pub(super) async fn trace_secrets(self, rendered: &mut Rendered) -> Result<(), Failure> {
        if !self.reads_secrets() {
            return Ok(());
        }
        (rendered.reads_secrets, rendered.looked_up) =
            (true, self.lookup_proxy.map(|it| it.shown().secrets).unwrap_or_default());
        for decoy in [FakeSecret::Other, FakeSecret::Lookalike, FakeSecret::Absent] {
            match self.with(decoy).await {
                Ok(other) => {
                    rendered.compare(Some(&other));
                    return Ok(());
                }
                Err(failure) if failure.is(ConditionReason::InvalidPackage) => {}
                Err(failure) => return Err(failure),
            }
        }
        rendered.compare(None);
        Ok(())
    }

    /// Notes in `rendered` the objects that the chart makes only while `lookup` does not find them. Pruning those would
    /// cost the very key that the chart means to keep.
    pub(super) async fn find_existing(self, rendered: &mut Rendered) -> Result<(), Failure> {
        let (Some(lookup_proxy), namespace) = (self.lookup_proxy, &self.order.owner.namespace) else {
            return Ok(());
        };
        let mut omitted = lookup_proxy.shown().own;
        let is_omitted = |id: &ObjectId| {
            !rendered
                .manifests
                .iter()
                .chain(&rendered.hooks)
                .any(|manifest| manifest.places(namespace).contains(id))
        };
        omitted.retain(is_omitted);
        if !omitted.is_empty() {
            let blind = lookup_proxy.again(|view| view.hidden.clone_from(&omitted));
            match (Run { lookup_proxy: Some(&blind), ..self }.plain().await, blind.failure()) {
                (_, Some(failure)) => return Err(failure),
                // One lookup may guard several objects.
                (Ok(without), _) => {
                    let ids = without.manifests.iter().flat_map(|manifest| manifest.places(namespace));
                    omitted = ids.filter(|id| is_omitted(id)).collect();
                }
                // It cannot do without them.
                (Err(failure), _) if failure.is(ConditionReason::InvalidPackage) => {}
                (Err(failure), _) => return Err(failure),
            }
        }
        rendered.existing = omitted;
        Ok(())
    }

    /// What the render may read besides the inputs that every render is filed under.
    pub(super) async fn extra_inputs(self) -> Option<ExtraInputs> {
        let (revision, order) = (self.revision, self.order);
        let Ok(Content::Chart(archive)) = Content::of(revision, order.release) else {
            return None;
        };
        let (layers, mut texts) = (values::layers(revision, order.release, order.secret_values), Vec::new());
        layers.iter().flatten().flat_map(|it| it.values()).for_each(|value| strings(value, &mut texts));
        let apis = texts.iter().any(|text| text.contains("Capabilities"));
        let number = off_thread(move || {
            texts.iter().any(|text| chart::mentions_revision(text)) || chart::reads_revision(&archive)
        })
        .await;
        (apis || number).then_some(ExtraInputs { number, apis })
    }

    fn reads_secrets(self) -> bool {
        !self.order.release.values_from.is_empty()
            || self.lookup_proxy.is_some_and(|proxy| !proxy.shown().secrets.is_empty())
    }

    /// Renders with `decoy` for all that comes from Secrets.
    async fn with(self, decoy: FakeSecret) -> Result<Rendered, Failure> {
        let mut secret_values = self.order.secret_values.to_vec();
        for values in secret_values.iter_mut().take(self.order.release.values_from.len()) {
            values.0.retain(|_, _| decoy != FakeSecret::Absent);
            values.0.values_mut().for_each(|value| decoy.replace(value));
        }
        let order = RenderRequest { secret_values: &secret_values, ..*self.order };
        let lookup_proxy = self.lookup_proxy.map(|proxy| proxy.again(|view| view.decoy = Some(decoy)));
        Run { order: &order, lookup_proxy: lookup_proxy.as_ref(), ..self }.plain().await
    }

    /// helm installs `crds/` before it renders, so the chart is shown their kinds.
    async fn template(self, job: &Job<'_>) -> Result<String, Failure> {
        let Some(lookup_proxy) = self.lookup_proxy.filter(|_| self.order.reads.capabilities) else {
            return self.helm.template(job, self.lookup_proxy).await;
        };
        let archive = job.archive.to_vec();
        let (declared, files) =
            off_thread(move || chart::crd_files(&archive).map(|files| (chart::declared_apis(&files), files)))
                .await?;
        let is_changed = lookup_proxy.assume(&declared);
        let printed = self.helm.template(job, self.lookup_proxy).await?;
        if !is_changed {
            return Ok(printed);
        }
        // Those of a subchart that is switched off are not installed.
        let crds = output::split(&printed, || files).0.to_owned();
        let shipped =
            off_thread(move || output::objects(&crds)).await?.iter().flat_map(output::apis_of).collect();
        if declared == shipped {
            return Ok(printed);
        }
        lookup_proxy.assume(&shipped);
        self.helm.template(job, self.lookup_proxy).await
    }

    async fn plain(self) -> Result<Rendered, Failure> {
        let package = &self.revision.content;
        let RenderRequest { release, secret_values, owner, upgrade, .. } = *self.order;
        let (text, archive) = match Content::of(self.revision, release)? {
            Content::Manifests(text) => (text, None),
            Content::Chart(archive) => {
                let values = &values::layers(self.revision, release, secret_values).map_err(invalid)?;
                let job = Job {
                    archive: &archive,
                    values,
                    name: &owner.name,
                    namespace: &owner.namespace,
                    upgrade,
                    number: self.order.number,
                    version: &self.order.capabilities.version,
                };
                (self.template(&job).await?, Some(archive))
            }
        };
        let (steps, owner) = (Finish::of(self.revision, release), owner.clone());
        let mut rendered =
            off_thread(move || steps.run(&text, archive.as_deref(), (&owner.namespace, &owner.name))).await?;
        let copies = values::copies(package, release, secret_values).map_err(invalid)?;
        rendered.copies = copies.iter().map(|it| it.id().name).collect();
        rendered.manifests.extend(copies);
        rendered.secret_data = (!secret_values.is_empty()).then(|| digest(&secret_values));
        Ok(Rendered { ignore: package.ignore.clone(), health: package.health.clone(), ..rendered })
    }
}
