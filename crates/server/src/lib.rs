//! The managed server: it stores datasources and jobs, fires schedules, supervises runs, and serves the API and the page.
//!
//! It holds no replication logic. A job becomes an [`order::Order`], which `confinement` has checked, and which a child
//! process of the same program carries out. `runs` keeps the queue in the `store`, so that a run outlives its node.

mod api;
mod audit;
mod clock;
mod confinement;
mod cron;
mod datasource;
mod home;
mod http;
mod identity;
mod job;
mod keyring;
pub mod order;
mod pipeline_file;
mod problem;
mod runs;
mod settings;
mod store;
mod webhook;

use std::sync::Arc;

use rowferry_core::{Cancel, Error, Result};

pub use self::confinement::{Allowed, url_prefixes};
use self::home::Home;
pub use self::home::{running_process, stop_process};
pub use self::keyring::KeySource;
use self::keyring::Keyring;
pub use self::settings::{Choice, Frontend, Login, OptionDefinition, Settings};
use self::store::Store;
use self::webhook::Webhooks;

/// Each request that is being answered has one.
const MOST_THREADS: usize = 24;

struct App {
    settings: Settings,
    frontend: Frontend,
    home: Home,
    store: Store,
    keyring: Keyring,
    webhooks: Webhooks,
    dispatcher: runs::Dispatcher,
}

/// Serves until `stop` is cancelled, and then gives its runs the time to stop.
pub fn serve(mut settings: Settings, frontend: Frontend, stop: &Cancel) -> Result<()> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(MOST_THREADS).build();
    let runtime = runtime.map_err(|cause| Error::io("start the server", cause))?;
    let home = Home::open(&settings.home)?;
    let own_files = settings.own_files();
    settings.allowed.settle(&own_files)?;
    let store = Store::open(&home, settings.database.as_ref())?;
    let keyring = Keyring::open(&settings, &home, &store.connect()?)?;
    let webhooks = Webhooks::new(&settings.webhooks, runtime.handle())?;
    let listener = {
        let _inside = runtime.enter();
        http::Listener::bind(&settings)?
    };
    let dispatcher = runs::Dispatcher::new(stop);
    let app = Arc::new(App { settings, frontend, home, store, keyring, webhooks, dispatcher });
    api::prepare_first_administrator(&app, &listener.url)?;
    runs::recover_own(&app)?;

    tracing::info!("listening on {}", listener.url);
    let router = http::router(&app, api::operations());
    rowferry_local::spawn("http", move || runtime.block_on(listener.serve(router)))?;
    runs::dispatch(&app);
    Ok(())
}

fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}
