//! The flags of `sower run` for running beside other replicas.

use std::{
    net::{SocketAddr, TcpListener},
    time::Duration,
};

use anyhow::{Context, ensure};
use axum::http::uri::Authority;
use sower_fleet::Settings;

use crate::cli::listen;

#[derive(clap::Args)]
#[group(id = "replica")]
pub(super) struct Args {
    /// This replica's name. One that starts under the name of another takes its place [default: the host's name]
    #[arg(long, env = "SOWER_REPLICA_NAME", value_name = "NAME", value_parser = super::parse_name)]
    replica_name: Option<String>,
    /// Where other replicas connect; `:8081` means every interface
    #[arg(long, env = "SOWER_MESH", default_value = "127.0.0.1:0", value_name = "ADDR", value_parser = listen::parse_address)]
    mesh: SocketAddr,
    /// The host and port at which they reach that [default: its own address]
    #[arg(long, env = "SOWER_MESH_ADVERTISE", value_name = "HOST:PORT", value_parser = parse_host)]
    mesh_advertise: Option<String>,
    /// How long a silent replica keeps its seeds. A write may take about three quarters of that
    #[arg(long, env = "SOWER_LEASE_DURATION", default_value = "10s", value_name = "TIME", value_parser = parse_lease)]
    lease_duration: Duration,
}

impl Args {
    pub(super) fn name(&self) -> String {
        self.replica_name.clone().unwrap_or_else(|| Settings::default().replica_name)
    }

    /// Adds to `settings`.
    pub(super) fn bind(self, settings: Settings) -> anyhow::Result<Settings> {
        let (replica_name, Self { mesh, mesh_advertise, lease_duration, .. }) = (self.name(), self);
        ensure!(
            mesh_advertise.is_some() || !mesh.ip().is_unspecified(),
            "--mesh {mesh} is no address that other replicas can reach; give that in --mesh-advertise"
        );
        let socket = TcpListener::bind(mesh)
            .with_context(|| format!("cannot listen on {mesh}; choose another address with --mesh"))?;
        tracing::info!(replica = replica_name, address = %socket.local_addr()?, "listening for other replicas");
        Ok(Settings {
            replica_name,
            lease: lease_duration,
            mesh: Some(socket),
            mesh_address: mesh_advertise,
            ..settings
        })
    }
}

fn parse_host(text: &str) -> Result<String, &'static str> {
    let is_sound = text
        .parse::<Authority>()
        .is_ok_and(|authority| authority.port_u16().is_some() && !authority.host().is_empty());
    (is_sound && !text.contains('@'))
        .then(|| text.to_owned())
        .ok_or("give a host and a port, such as 10.0.0.7:8081")
}

fn parse_lease(text: &str) -> Result<Duration, String> {
    let length = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let is_sound = (Duration::from_secs(5)..=Duration::from_mins(10)).contains(&length);
    is_sound.then_some(length).ok_or_else(|| "give at least 5s, and at most 10m".to_owned())
}
