//! The way to Temporal, and what every process of a cluster sets up for it.

use std::path::PathBuf;
use std::time::Duration;

use rowferry_core::{Cancel, Error, Result, Secret};
use temporalio_client::{
    Client, ClientOptions, ClientTlsOptions, ConnectionOptions, GrpcCompression, TlsOptions, Url,
};
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_sdk::runtime::RuntimeOptions;
use temporalio_sdk::{Runtime, Worker, WorkerOptions};

use crate::seal::Seal;

const USUAL_PORT: u16 = 7233;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Settings {
    /// `HOST[:PORT]`, after `https://` or `http://` if that is not to follow from the other settings.
    pub address: String,
    pub namespace: String,
    /// Names the pool of workers.
    pub queue: String,
    /// PEM files. The system's roots are trusted if there is no `ca`.
    pub ca: Option<PathBuf>,
    pub certificate_and_key: Option<(PathBuf, PathBuf)>,
    pub api_key: Option<Secret>,
    /// The same for all of a pool's workers and all who submit to it.
    pub cluster_key: Secret,
}

impl Settings {
    /// Finds what is wrong with them, as far as that shows without connecting.
    pub fn check(&self) -> Result<()> {
        Seal::new(&self.cluster_key).and(self.url()).and_then(|_| self.tls()).map(drop)
    }

    fn url(&self) -> Result<Url> {
        let has_files = self.ca.is_some() || self.certificate_and_key.is_some();
        let usual = if has_files || self.api_key.is_some() { "https" } else { "http" };
        let (scheme, rest) = self.address.split_once("://").unwrap_or((usual, &self.address));
        let rest = rest.trim_end_matches('/');
        let has_port = rest.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
        let port = if has_port { String::new() } else { format!(":{USUAL_PORT}") };
        let is_plain_address = matches!(scheme, "http" | "https") && !rest.contains(['@', '/', '?', '#']);
        let url = Url::parse(&format!("{scheme}://{rest}{port}")).ok().filter(|_| is_plain_address);
        let url = url.ok_or_else(|| {
            Error::usage("this is not an address of Temporal")
                .with_hint("write --temporal HOST:PORT, or https://HOST:PORT for TLS")
        })?;
        let is_loopback = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        if scheme == "http" && (has_files || self.api_key.is_some() && !is_loopback) {
            return Err(Error::usage(
                "certificates and an API key are for TLS, and Temporal's address is http://",
            )
            .with_hint("write https://"));
        }
        Ok(url)
    }

    fn tls(&self) -> Result<TlsOptions> {
        let read = |path: &PathBuf| {
            std::fs::read(path).map_err(|cause| Error::io(format!("read {}", path.display()), cause))
        };
        let identity = |(certificate, key): &(PathBuf, PathBuf)| {
            Ok(ClientTlsOptions::builder()
                .client_cert(read(certificate)?)
                .client_private_key(read(key)?)
                .build())
        };
        let identity: Result<Option<_>> = self.certificate_and_key.as_ref().map(identity).transpose();
        Ok(TlsOptions::builder()
            .maybe_server_root_ca_cert(self.ca.as_ref().map(read).transpose()?)
            .maybe_client_tls_options(identity?)
            .build())
    }
}

/// One process's place in a cluster.
pub(crate) struct Member {
    pub client: Client,
    pub seal: Seal,
    /// `PID@HOST`, unless another was chosen.
    pub name: String,
}

impl Member {
    pub async fn connect(settings: &Settings, name: Option<&str>) -> Result<Self> {
        let (seal, url) = (Seal::new(&settings.cluster_key)?, settings.url()?);
        let host = rowferry_local::platform::host_name();
        let name = name.map_or_else(|| format!("{}@{host}", std::process::id()), str::to_owned);
        let options = ConnectionOptions::new(url.clone())
            .identity(name.clone())
            .maybe_tls_options((url.scheme() == "https").then(|| settings.tls()).transpose()?)
            .maybe_api_key(settings.api_key.clone().map(|key| key.0))
            .connect_timeout(CONNECT_TIMEOUT)
            .dns_load_balancing(None)
            // Whatever is large is compressed already.
            .grpc_compression(GrpcCompression::None)
            .build();
        let connected =
            Client::connect(options, ClientOptions::new(settings.namespace.clone()).build()).await;
        let client = connected.map_err(|cause| {
            failed(format!("connect to Temporal at {}", url.authority()), &cause).with_hint(
                "check the address, whether it needs https://, the certificates and TEMPORAL_API_KEY",
            )
        })?;
        Ok(Self { client, seal, name })
    }

    pub fn worker(&self, runtime: &Runtime, options: WorkerOptions) -> Result<Worker> {
        Worker::new(runtime, self.client.clone(), options).map_err(|cause| failed("poll Temporal", &cause))
    }
}

/// By default the SDK would read and hash the whole binary.
pub(crate) fn release() -> WorkerDeploymentOptions {
    WorkerDeploymentOptions::from_build_id(env!("CARGO_PKG_VERSION").to_owned())
}

/// Runs the work on threads that nothing waits for afterwards.
pub(crate) fn block_on<T>(work: impl AsyncFnOnce(&Runtime) -> Result<T>) -> Result<T> {
    let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let tokio = tokio.map_err(|cause| Error::io("start threads", cause))?;
    let outcome = tokio.block_on(async {
        // Temporal is told nothing about the machine.
        let options =
            RuntimeOptions::builder().heartbeat_interval(None).disable_environment_info(true).build();
        let runtime = Runtime::from_current_tokio(options.map_err(Error::usage)?);
        work(&runtime.map_err(|cause| failed("start Temporal's client", &cause))?).await
    });
    tokio.shutdown_background();
    outcome
}

pub(crate) async fn cancelled(cancel: &Cancel) {
    let (sender, fired) = tokio::sync::oneshot::channel();
    let _hook = cancel.on_cancel(move || sender.send(()).unwrap_or_default());
    if !cancel.is_cancelled() {
        fired.await.unwrap_or_default();
    }
}

/// The innermost cause is the one that says what is wrong.
pub(crate) fn failed(action: impl std::fmt::Display, cause: &(dyn std::error::Error + 'static)) -> Error {
    let innermost = std::iter::successors(Some(cause), |cause| cause.source()).last().unwrap_or(cause);
    Error::connection(format!("cannot {action}: {innermost}"))
}
