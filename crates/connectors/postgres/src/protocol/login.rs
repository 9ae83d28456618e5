//! From an address to a session that is ready for queries.

use std::time::Duration;

use bytes::BytesMut;
use postgres_protocol::authentication::{md5_hash, sasl};
use postgres_protocol::message::frontend;
use rowferry_core::{Cancel, Error, ErrorKind, Result};
use rowferry_net::{Address, Socket, TlsMode};

use super::{Body, Connection, STARTED_AT, error, malformed, tag, unsendable};
use crate::settings::{ChannelBinding, Settings};

const CANCEL_TIMEOUT: Duration = Duration::from_secs(5);
/// The SQLSTATE of a connection that no line of `pg_hba.conf` lets in.
const NOT_AUTHORIZED: &str = "28000";

impl Connection {
    pub fn open(settings: &Settings, address: &Address, cancel: &Cancel) -> Result<Self> {
        let mode = if matches!(address, Address::Unix(_)) { TlsMode::Disable } else { settings.tls.mode };
        let (first, second) = match mode {
            TlsMode::Prefer if settings.tries_plain_first => (TlsMode::Disable, Some(TlsMode::Prefer)),
            TlsMode::Prefer => (mode, Some(TlsMode::Disable)),
            _ => (mode, None),
        };
        let attempt = |mode| {
            let password = settings.access.fresh_password(cancel)?;
            Self::log_in(connect(settings, address, mode, cancel)?, settings, password, cancel)
        };
        attempt(first).or_else(|error| match second {
            Some(mode) if error.code() == Some(NOT_AUTHORIZED) || error.message().contains("TLS") => {
                attempt(mode).map_err(|_| error)
            }
            _ => Err(error),
        })
    }

    /// Has a long silence looked into: the session is stalled if it is waiting for us, or is gone. That cannot be
    /// told through a pooler, which makes its process ids up, nor by a server that `started_at` another time.
    pub fn watch(&mut self, settings: &Settings, started_at: String, cancel: &Cancel) {
        let (mut settings, address, cancel) =
            (settings.clone(), self.socket.address().clone(), cancel.clone());
        settings.replicates = false;
        let query = format!(
            "SELECT pg_backend_pid(), {STARTED_AT} WHERE NOT EXISTS (SELECT FROM pg_stat_activity \
               WHERE pid = {} AND coalesce(wait_event, '') !~ '^(ClientRead|ClientWrite|WalSender)')",
            self.process
        );
        self.socket.on_silence(move || {
            let mut beside = Self::open(&settings, &address, &cancel)?;
            let stalled = [Some(beside.process.to_string()), Some(started_at.clone())];
            Ok(beside.results(&query)?.concat().concat() == stalled)
        });
    }

    fn log_in(
        socket: Socket,
        settings: &Settings,
        password: Option<String>,
        cancel: &Cancel,
    ) -> Result<Self> {
        let mut connection =
            Self { socket, outbox: BytesMut::new(), major_version: 0, process: 0, _cancel_statement: None };
        let parameters = [
            ("user", &*settings.user),
            ("database", &settings.database),
            ("application_name", &settings.application_name),
            ("client_encoding", "UTF8"),
        ];
        let options = settings.options.as_deref().map(|options| ("options", options));
        let replication = settings.replicates.then_some(("replication", "database"));
        frontend::startup_message(
            parameters.into_iter().chain(options).chain(replication),
            &mut connection.outbox,
        )
        .map_err(unsendable)?;
        connection.flush()?;
        connection.authenticate(settings, password)?;

        let (mut key, mut major_version) = (None, 0);
        connection.until_ready(|tag, body| {
            let mut body = Body(body);
            if tag == tag::BACKEND_KEY {
                key = Some((i32::from_be_bytes(body.array()?), i32::from_be_bytes(body.array()?)));
            } else if tag == tag::PARAMETER_STATUS && body.string()? == "server_version" {
                let digits: String = body.string()?.chars().take_while(char::is_ascii_digit).collect();
                major_version = digits.parse().unwrap_or(0);
            }
            Ok(())
        })?;
        connection.socket.logged_in()?;
        connection.major_version = major_version;
        connection.process = key.map_or(0, |(process, _)| process);
        let (mut settings, address) = (settings.clone(), connection.socket.address().clone());
        settings.access.hurry(CANCEL_TIMEOUT);
        let mode = if connection.socket.is_encrypted() { TlsMode::Require } else { TlsMode::Disable };
        connection._cancel_statement = key.map(|(process, secret)| {
            cancel.on_cancel(move || {
                let mut request = BytesMut::new();
                frontend::cancel_request(process, secret, &mut request);
                // The server closes the connection once it has passed the request on.
                if let Ok(mut socket) = connect(&settings, &address, mode, &Cancel::default()) {
                    drop(socket.send(&request).and_then(|()| socket.fill(1).map(drop)));
                }
            })
        });
        Ok(connection)
    }

    /// The code and the data of the server's next authentication request.
    fn challenge(&mut self) -> Result<(i32, Vec<u8>)> {
        if !matches!(self.socket.fill(2)?, [tag::AUTHENTICATION | tag::ERROR, 0, ..]) {
            return Err(malformed());
        }
        match self.receive()? {
            (tag::ERROR, body) => Err(error::parse(body).0),
            (_, body) => {
                let mut body = Body(body);
                Ok((i32::from_be_bytes(body.array()?), body.0.to_vec()))
            }
        }
    }

    fn authenticate(&mut self, settings: &Settings, fresh_password: Option<String>) -> Result<()> {
        const OK: i32 = 0;
        const CLEAR_PASSWORD: i32 = 3;
        const MD5_PASSWORD: i32 = 5;
        const SASL: i32 = 10;
        let (method, data) = self.challenge()?;
        if method != SASL && settings.channel_binding == ChannelBinding::Require {
            return Err(no_channel_binding());
        }
        let password = || {
            fresh_password.or_else(|| settings.password(self.socket.address())).ok_or_else(|| {
                Error::usage(format!("the server wants a password for user {}", settings.user))
                    .with_hint("set PGPASSWORD, add it to ~/.pgpass, or put it in the URL")
            })
        };
        let answer = match method {
            OK => return Ok(()),
            CLEAR_PASSWORD => Some(password()?),
            MD5_PASSWORD => {
                Some(md5_hash(settings.user.as_bytes(), password()?.as_bytes(), Body(&data).array()?))
            }
            SASL => self.scram(&password()?, &data, settings.channel_binding).map(|()| None)?,
            _ => {
                return Err(Error::usage(
                    "the server wants a login method that is not supported, such as GSSAPI",
                )
                .with_hint("let this user log in with a password or a client certificate"));
            }
        };
        if let Some(answer) = answer {
            frontend::password_message(answer.as_bytes(), &mut self.outbox).map_err(unsendable)?;
            self.flush()?;
        }
        if self.challenge()?.0 == OK { Ok(()) } else { Err(malformed()) }
    }

    fn scram(&mut self, password: &str, offered: &[u8], wish: ChannelBinding) -> Result<()> {
        let offers_binding =
            offered.split(|&byte| byte == 0).any(|name| name == sasl::SCRAM_SHA_256_PLUS.as_bytes());
        let (mechanism, binding) =
            match self.socket.server_end_point().filter(|_| wish != ChannelBinding::Disable) {
                Some(hash) if offers_binding => {
                    (sasl::SCRAM_SHA_256_PLUS, sasl::ChannelBinding::tls_server_end_point(hash))
                }
                _ if wish == ChannelBinding::Require => return Err(no_channel_binding()),
                Some(_) => (sasl::SCRAM_SHA_256, sasl::ChannelBinding::unrequested()),
                None => (sasl::SCRAM_SHA_256, sasl::ChannelBinding::unsupported()),
            };
        let failed = |cause| {
            Error::new(
                ErrorKind::Usage,
                format!("the server did not prove that it knows the password: {cause}"),
            )
        };
        let mut exchange = sasl::ScramSha256::new(password.as_bytes(), binding);
        frontend::sasl_initial_response(mechanism, exchange.message(), &mut self.outbox)
            .map_err(unsendable)?;
        self.flush()?;
        exchange.update(&self.challenge()?.1).map_err(failed)?;
        frontend::sasl_response(exchange.message(), &mut self.outbox).map_err(unsendable)?;
        self.flush()?;
        exchange.finish(&self.challenge()?.1).map_err(failed)
    }
}

fn connect(settings: &Settings, address: &Address, mode: TlsMode, cancel: &Cancel) -> Result<Socket> {
    let mut socket = Socket::connect(address, &settings.access, cancel)?;
    if mode != TlsMode::Disable {
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        socket.send(&request)?;
        match socket.take(1)?[0] {
            b'S' => socket.start_tls(&settings.tls)?,
            b'N' if mode == TlsMode::Prefer => {}
            b'N' => {
                return Err(Error::usage(format!("{address} does not offer TLS, which the URL requires"))
                    .with_hint("turn on ssl in the server's settings"));
            }
            _ => return Err(malformed()),
        }
    }
    Ok(socket)
}

fn no_channel_binding() -> Error {
    Error::usage("channel binding is required, but the server does not offer SCRAM over TLS")
}
