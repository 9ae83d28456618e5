//! Server URLs, sockets, tunnels and TLS for Rowferry's database connectors.

mod access;
mod envelope;
mod password;
mod random;
mod socket;
mod ssh;
mod tls;
mod url;

pub use access::Access;
pub use envelope::Envelope;
pub use random::random;
pub use socket::{Address, Socket};
pub use tls::{Handshake, Tls, TlsMode};
pub use url::ServerUrl;
