//! Server URLs, sockets and TLS for Rowferry's database connectors.
