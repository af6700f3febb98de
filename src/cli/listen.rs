//! The flags of `sower run` for pushed events.

use std::{
    net::{IpAddr, Ipv6Addr, SocketAddr, TcpListener},
    time::Duration,
};

use anyhow::{Context, bail};
use axum::http::Uri;
use clap::ArgAction;
use ipnet::IpNet;
use sower_fleet::Listen;

#[derive(clap::Args)]
#[group(id = "push")]
pub(super) struct Args {
    /// Where to take agents' connections, and the events that seeds push; `:8082` means every interface [default: nowhere]
    #[arg(long, env = "SOWER_LISTEN", value_name = "ADDR", value_parser = parse_address)]
    listen: Option<SocketAddr>,
    /// The URL at which seeds reach the listener [default: its own address]
    #[arg(long, env = "SOWER_LISTEN_URL", value_name = "URL", requires = "listen", value_parser = parse_url)]
    listen_url: Option<Uri>,
    /// The address or network of a proxy that ends TLS and sends X-Forwarded-Client-Cert; may be repeated.
    /// The listener then speaks plain HTTP, and believes nobody else
    #[arg(long, env = "SOWER_LISTEN_PROXY", value_name = "ADDR", requires = "listen", value_delimiter = ',', value_parser = parse_network)]
    listen_proxy: Vec<IpNet>,
    /// Whether a certificate must belong to the seed that its event wakes
    #[arg(long, env = "SOWER_VERIFY_DOMAIN", value_name = "BOOL", default_value_t = true, action = ArgAction::Set)]
    verify_domain: bool,
    /// The image, with sower on its PATH, that runs agents and reporters on seeds [default: sower:VERSION]
    #[arg(long, env = "SOWER_REPORTER_IMAGE", value_name = "IMAGE")]
    reporter_image: Option<String>,
    /// How long the certificates of agents, of reporters and of the listener last
    #[arg(long, env = "SOWER_CERTIFICATE_LIFETIME", default_value = "90d", value_name = "TIME", value_parser = parse_period)]
    certificate_lifetime: Duration,
    /// How often everything on a seed with `observe: Push` is read, in case an event was lost
    #[arg(long, env = "SOWER_RESYNC", default_value = "10m", value_name = "TIME", value_parser = parse_period)]
    pub(super) resync: Duration,
}

impl Args {
    pub(super) fn bind(self) -> anyhow::Result<Option<Listen>> {
        let Some(address) = self.listen else { return Ok(None) };
        let socket = TcpListener::bind(address)
            .with_context(|| format!("cannot listen on {address}; choose another address with --listen"))?;
        let address = socket.local_addr()?;
        if self.listen_url.is_none() && address.ip().is_unspecified() {
            bail!("--listen {address} is no address that seeds can reach; give that in --listen-url");
        }
        let url = self.listen_url.map_or_else(|| format!("https://{address}").parse(), Ok)?;
        tracing::info!(%address, %url, "listening for pushed events");
        let mut listen = Listen::new(socket, url);
        (listen.proxies, listen.verify_domain) = (self.listen_proxy, self.verify_domain);
        listen.certificate_lifetime = self.certificate_lifetime;
        listen.reporter_image = self.reporter_image.unwrap_or(listen.reporter_image);
        Ok(Some(listen))
    }
}

fn parse_url(text: &str) -> Result<Uri, &'static str> {
    let is_sound =
        |url: &Uri| url.scheme_str() == Some("https") && url.query().is_none() && !text.contains('@');
    text.parse().ok().filter(is_sound).ok_or("give an https:// URL, such as https://events.example.com:8082")
}

fn parse_network(text: &str) -> Result<IpNet, &'static str> {
    let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    network.map_err(|_| "give an IP address, or a network such as 10.0.0.0/24")
}

fn parse_period(text: &str) -> Result<Duration, String> {
    let period = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let is_sound = (Duration::from_secs(1)..=Duration::from_hours(5 * 365 * 24)).contains(&period);
    is_sound.then_some(period).ok_or_else(|| "give at least a second, and at most five years".to_owned())
}

pub(crate) fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = match text.rsplit_once(':') {
        Some(("", port)) => format!("0.0.0.0:{port}"),
        Some(("localhost", port)) => format!("127.0.0.1:{port}"),
        // A pod is told its address without brackets.
        Some((host, port)) if host.parse::<Ipv6Addr>().is_ok() => format!("[{host}]:{port}"),
        _ => text.to_owned(),
    };
    address.parse().map_err(|_| "give an IP address and a port, such as 127.0.0.1:8080")
}
