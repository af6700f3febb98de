//! Sends events, with one actor for each manager, so that one that is down holds up no other.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, bail};
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use reqwest::{Certificate, Client, Identity, StatusCode, header::CONTENT_TYPE};
use sower_proto::{names, push::Event};
use sower_runtime::{ActorType, Backoff, Cause, Family, Next, Pass};

/// Beyond this many, sower is told once that anything may have changed.
const MOST_FOR_SOWER: usize = 16;
/// Other managers know no such event, so beyond this many theirs are dropped.
const MOST_FOR_OTHERS: usize = 10_000;
const DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Backoff = Backoff { first: Duration::from_millis(100), most: Duration::from_secs(10) };

#[derive(Clone, Default)]
pub(super) struct Outbox {
    state: Arc<Mutex<State>>,
    senders: Family,
}

#[derive(Default)]
struct State {
    /// The client and the listener's URL.
    listener: Option<(Client, String)>,
    /// By manager. An event is there once, however often it has come about.
    waiting: HashMap<String, HashSet<Event>>,
}

impl Outbox {
    pub(super) fn senders(&self) -> &Family {
        &self.senders
    }

    /// From now on, events go to `url` with the certificate in `secret`.
    pub(super) fn connect(&self, url: &str, secret: &Secret) -> anyhow::Result<()> {
        let pem = |key: &str| {
            secret.data.as_ref().and_then(|data| data.get(key)).map(|it| &*it.0).unwrap_or_default()
        };
        let identity = Identity::from_pem(&[pem("tls.crt"), b"\n", pem("tls.key")].concat());
        let client = Client::builder()
            .identity(identity.ok().context("its Secret has no sound tls.crt and tls.key")?)
            // A gateway in front of the listener may have a public certificate.
            .tls_certs_merge(Certificate::from_pem_bundle(pem("ca.crt"))?)
            .redirect(reqwest::redirect::Policy::none())
            // The listener closes an idle connection after 10 s.
            .pool_idle_timeout(Duration::from_secs(5))
            .timeout(DEADLINE)
            .build()?;
        self.state.lock().listener = Some((client, url.to_owned()));
        Ok(())
    }

    pub(super) fn post(&self, manager: &str, event: Event) {
        add(self.state.lock().waiting.entry(manager.to_owned()).or_default(), manager, event);
        self.senders.wake(manager, &Cause::observed("something changed"));
    }
}

fn add(waiting: &mut HashSet<Event>, manager: &str, event: Event) {
    let everything = Event::everything();
    match (manager, waiting.len()) {
        (names::MANAGER, count)
            if count >= MOST_FOR_SOWER || event == everything || waiting.contains(&everything) =>
        {
            *waiting = [everything].into();
        }
        (_, MOST_FOR_OTHERS..) => {}
        _ => drop(waiting.insert(event)),
    }
}

impl ActorType for Outbox {
    const NAME: &str = "sender";
    /// How many times in a row it has failed.
    type State = u32;

    async fn reconcile(&self, pass: &Pass, failures: &mut u32) -> anyhow::Result<Next> {
        let manager = pass.key();
        loop {
            let next = {
                let mut state = self.state.lock();
                let event =
                    state.waiting.get_mut(manager).and_then(|waiting| waiting.extract_if(|_| true).next());
                event.map(|event| (event, state.listener.clone()))
            };
            let Some((event, listener)) = next else { return Ok(Next::Stop) };
            if let Err(error) = send(listener, manager, &event).await {
                add(self.state.lock().waiting.entry(manager.to_owned()).or_default(), manager, event);
                tracing::warn!(manager, "cannot report: {error:#}; it is tried again");
                // Within the pass, or every further change would bring another attempt.
                *failures += 1;
                tokio::time::sleep(RETRY.delay(*failures)).await;
                return Ok(Next::After(Duration::ZERO));
            }
            *failures = 0;
        }
    }
}

async fn send(listener: Option<(Client, String)>, manager: &str, event: &Event) -> anyhow::Result<()> {
    let (client, url) = listener.context("there is no listener")?;
    let request = client.post(format!("{url}/v2/{manager}/event")).header(CONTENT_TYPE, "application/json");
    match request.body(event.to_json()).send().await?.status() {
        code if code.is_success() => {}
        // Sending it again would not help.
        code @ (StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE) => {
            tracing::warn!(manager, %code, "an event was refused");
        }
        code => bail!("the listener answered {code}"),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use sower_proto::push::ObjectName;

    use super::*;

    #[test]
    fn what_waits_stays_bounded_and_for_sower_nothing_is_lost() {
        let waiting = |manager, count: usize| {
            let mut waiting = HashSet::new();
            for name in (0..count).chain(0..count).map(|n| n.to_string()) {
                add(
                    &mut waiting,
                    manager,
                    Event { watched: ObjectName { name, ..ObjectName::default() }, ..Event::everything() },
                );
            }
            waiting
        };
        assert_eq!(waiting("sower", 10).len(), 10);
        assert_eq!(waiting("sower", 1000), [Event::everything()].into());
        assert_eq!(waiting("other", 20_000).len(), MOST_FOR_OTHERS);
    }
}
