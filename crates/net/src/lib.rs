//! Server URLs, sockets and TLS for Rowferry's database connectors.

mod socket;
mod tls;
mod url;

pub use socket::{Address, Socket};
pub use tls::{Tls, TlsMode};
pub use url::ServerUrl;
