//! The actor that feeds the cache with the hub's objects of one DemandRule. Each replica has its own.

use std::time::Duration;

use sower_plan::StoreExt;
use sower_proto::Where;
use sower_runtime::{ActorType, Cause, Family, Next, Pass};

use super::{Event, Informer, kind::Update};
use crate::askers::{AskerWatch, Changed};

/// No watch tells of a CRD's arrival.
const LOOK_AGAIN: Duration = Duration::from_secs(5);

pub(super) struct RuleWatches {
    pub(super) informer: Informer,
    pub(super) family: Family,
}

impl ActorType for RuleWatches {
    const NAME: &str = "askers";
    const IS_QUIET: bool = true;
    /// Each object that goes wakes it.
    const DEBOUNCE: Duration = Duration::from_millis(250);
    type State = Option<AskerWatch>;

    async fn reconcile(&self, pass: &Pass, watch: &mut Self::State) -> anyhow::Result<Next> {
        let name = pass.key().to_owned();
        let rule = self.informer.cache.state.read().snapshot.rules.all.read(&name).cloned();
        let Some(rule) = rule.filter(|rule| rule.reads(Where::Hub)) else {
            *watch = None;
            self.informer.cache.state.write().apply(&Update::askers(&name, None, None));
            return Ok(Next::Stop);
        };
        watch.take_if(|watch| watch.rule.digest != rule.digest);
        let watch = if let Some(watch) = watch {
            watch
        } else {
            let (informer, family, kind) =
                (self.informer.clone(), self.family.clone(), rule.rule.spec.watch.kind.clone());
            let on_change = move |askers: &_, changed: Changed<'_>| {
                let (key, what) = match changed {
                    Changed::All => (None, format!("the objects of DemandRule {name} were read")),
                    Changed::One(key, exists) => (Some(key), super::change_of(&kind, key, exists)),
                    Changed::CheckDue => {
                        return family.wake(&name, &Cause::untraced("its CRD may have been deleted"));
                    }
                };
                let state = &mut *informer.cache.state.write();
                let requests = Box::new(state.apply(&Update::askers(&name, Some(askers), key)));
                if state.is_complete() {
                    informer.handler.on_event(state, Event::Asked { requests, what });
                }
            };
            watch.insert(AskerWatch::new(pass.scope(), rule, Box::new(on_change)).await?)
        };
        Ok(if watch.check(&self.informer.client).await { Next::Idle } else { Next::After(LOOK_AGAIN) })
    }
}
