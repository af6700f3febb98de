//! The replicas of the sandbox's sower.

use std::{
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use super::{Binaries, Cluster, Service, process::free_port};

/// Long enough to watch the others take over.
const AWAY: Duration = Duration::from_secs(20);

pub(crate) struct Replicas<'a>(Vec<Replica<'a>>);

struct Replica<'a> {
    name: String,
    command: Box<dyn Fn() -> Command + 'a>,
    log: PathBuf,
    service: Service,
    ended: Option<Instant>,
}

impl<'a> Replicas<'a> {
    pub(crate) async fn start(
        count: u8,
        sower: &'a Path,
        binaries: &'a Binaries,
        hub: &'a Cluster,
        namespace: &'a str,
        folder: &Path,
    ) -> anyhow::Result<Self> {
        let (mut all, first_port) = (Vec::new(), free_port()?);
        for number in 1..=count {
            let name = format!("sower-{number}");
            let port = if number == 1 { first_port } else { free_port()? };
            let flags = format!(
                "--namespace={namespace} --replica-name={name} --removal-grace=3s --log-format=text \
                 --listen=127.0.0.1:{port} --listen-url=https://127.0.0.1:{first_port}"
            );
            let command = Box::new(move || {
                let mut command = Service::command(sower, binaries, hub);
                command.args(flags.split(' '));
                command
            });
            let log = folder.join(if number == 1 { "sower.log".to_owned() } else { format!("{name}.log") });
            all.push(Replica {
                service: Service::start(command(), &log).await?,
                name,
                command,
                log,
                ended: None,
            });
        }
        Ok(Self(all))
    }

    /// Each one's name and process ID.
    pub(crate) fn all(&self) -> impl Iterator<Item = (&str, u32)> {
        self.0.iter().map(|replica| (&*replica.name, replica.service.id()))
    }

    /// Starts again those that have been away for long enough, and says what happened. It is an error if the only one has ended.
    pub(crate) async fn check(&mut self) -> anyhow::Result<Vec<String>> {
        let mut notes = Vec::new();
        if let [only] = &*self.0 {
            return only.service.check().map(|()| notes);
        }
        for replica in &mut self.0 {
            match (replica.service.ended(), replica.ended) {
                (Some(status), None) => {
                    replica.ended = Some(Instant::now());
                    notes.push(format!("{} has ended with {status}", replica.name));
                }
                (Some(_), Some(at)) if at.elapsed() > AWAY => {
                    (replica.service, replica.ended) =
                        (Service::start((replica.command)(), &replica.log).await?, None);
                    notes.push(format!("{} is back, as process {}", replica.name, replica.service.id()));
                }
                _ => {}
            }
        }
        Ok(notes)
    }
}
