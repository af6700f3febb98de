//! `sower ui`.

use std::net::SocketAddr;

use anyhow::Context;
use tokio::net::TcpListener;

use super::{HubArgs, output};
use crate::{
    cli::listen::parse_address,
    ui::{self, Dashboard},
};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sower ui\n  sower ui --trace-url https://jaeger.example.com/trace/{traceId}"
)]
pub(super) struct Args {
    /// Where to serve it, on loopback
    #[arg(long, default_value = "127.0.0.1:8090", value_name = "ADDR", value_parser = parse_loopback)]
    http: SocketAddr,
    /// Where a trace can be seen, with {traceId} in place of its ID
    #[arg(long, env = "SOWER_TRACE_URL", value_name = "URL", value_parser = parse_trace_url)]
    trace_url: Option<String>,
}

pub(super) async fn run(Args { http, trace_url }: Args, hub: &HubArgs) -> anyhow::Result<()> {
    let (stop, listener) = (super::stop_signal()?, TcpListener::bind(http).await);
    let listener =
        listener.with_context(|| format!("cannot listen on {http}; choose another port with --http"))?;
    let serve = async {
        let dashboard = Dashboard::new(hub.gradual_mirror().await?, trace_url);
        let token = ui::Token::new(listener.local_addr()?)?;
        output::print(&format!("The dashboard is at {} until Ctrl-C.\n", token.link()))?;
        Ok(axum::serve(listener, ui::routes(dashboard, token)).await?)
    };
    tokio::select! {
        failure = serve => failure,
        () = stop => Ok(()),
    }
}

fn parse_loopback(text: &str) -> Result<SocketAddr, &'static str> {
    let address = Some(parse_address(text)?).filter(|it| it.ip().is_loopback());
    address.ok_or(
        "the dashboard has your credentials and no TLS, so give a loopback address, such as 127.0.0.1:8090",
    )
}

fn parse_trace_url(text: &str) -> Result<String, &'static str> {
    let is_valid =
        ["http://", "https://"].iter().any(|scheme| text.starts_with(scheme)) && text.contains("{traceId}");
    is_valid.then(|| text.to_owned()).ok_or("give an http or https URL with {traceId} in it")
}
