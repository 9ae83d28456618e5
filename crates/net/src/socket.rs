//! A blocking connection whose input is read in place, so that protocols parse without copying.

use std::fmt;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::{Shutdown, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::ssl::SslStream;
use rowferry_core::{Cancel, CancelHook, Error, Result};
use socket2::{Domain, SockAddr, TcpKeepalive, Type};

use crate::Tls;

const INBOX_BYTES: usize = 256 << 10;
/// Servers send results in pieces of 8 or 16 KiB, and waking for each costs both sides more than the data
/// does. After a read this small, a bulk reader lets more arrive first.
const SMALL_READ_BYTES: usize = 64 << 10;
const GATHERING_PAUSE: Duration = Duration::from_micros(500);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Tcp { host: String, port: u16 },
    Unix(PathBuf),
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Address::Tcp { host, port } if host.contains(':') => write!(formatter, "[{host}]:{port}"),
            Address::Tcp { host, port } => write!(formatter, "{host}:{port}"),
            Address::Unix(path) => path.display().fmt(formatter),
        }
    }
}

#[derive(Clone)]
struct Plain(Arc<socket2::Socket>);

impl Read for Plain {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self.0).read(buffer)
    }
}

impl Write for Plain {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Socket {
    address: Address,
    plain: Plain,
    tls: Option<SslStream<Plain>>,
    inbox: Vec<u8>,
    /// The unread input is `inbox[start..end]`.
    start: usize,
    end: usize,
    is_logging_in: bool,
    /// Bytes received since the last send.
    streak: usize,
    last_read: usize,
    cancel: Cancel,
    _close_on_cancel: CancelHook,
}

impl Socket {
    /// `timeout` also limits each wait for the server until [`logged_in`](Self::logged_in).
    /// Cancelling closes the socket, which ends any call that is blocked on it.
    pub fn connect(address: &Address, timeout: Duration, cancel: &Cancel) -> Result<Self> {
        cancel.check()?;
        let socket = open(address, timeout).map_err(|cause| {
            Error::connection(format!("cannot connect to {address}: {cause}"))
                .with_hint("check the host and the port, and that the server is running")
        })?;
        let plain = Plain(Arc::new(socket));
        let to_close = Arc::clone(&plain.0);
        let hook = cancel.on_cancel(move || drop(to_close.shutdown(Shutdown::Both)));
        cancel.check()?;
        Ok(Self {
            address: address.clone(),
            plain,
            tls: None,
            inbox: vec![0; INBOX_BYTES],
            start: 0,
            end: 0,
            is_logging_in: true,
            streak: 0,
            last_read: 0,
            cancel: cancel.clone(),
            _close_on_cancel: hook,
        })
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    pub fn start_tls(&mut self, tls: &Tls) -> Result<()> {
        // Anything read ahead came unprotected, and must not pass for the server's first words.
        if !self.buffered().is_empty() {
            return Err(Error::connection(format!("{} sent data before the TLS handshake", self.address)));
        }
        let host = match &self.address {
            Address::Tcp { host, .. } => host,
            Address::Unix(_) => "localhost",
        };
        let stream = tls.handshake(self.plain.clone(), host).map_err(|error| error.context(&self.address));
        self.cancel.check()?;
        self.tls = Some(stream?);
        Ok(())
    }

    pub fn is_encrypted(&self) -> bool {
        self.tls.is_some()
    }

    /// The hash of the server's certificate that RFC 5929 calls `tls-server-end-point`.
    pub fn server_end_point(&self) -> Option<Vec<u8>> {
        let certificate = self.tls.as_ref()?.ssl().peer_certificate()?;
        let digest = match certificate.signature_algorithm().object().nid().signature_algorithms()?.digest {
            Nid::MD5 | Nid::SHA1 => MessageDigest::sha256(),
            digest => MessageDigest::from_nid(digest)?,
        };
        certificate.digest(digest).ok().map(|hash| hash.to_vec())
    }

    /// From now on a statement may take as long as it needs; keepalives notice a dead peer.
    pub fn logged_in(&mut self) -> Result<()> {
        self.is_logging_in = false;
        self.plain.0.set_read_timeout(None).map_err(|cause| self.lost(cause))
    }

    /// The input that has arrived and has not been consumed.
    #[inline]
    pub fn buffered(&self) -> &[u8] {
        &self.inbox[self.start..self.end]
    }

    #[inline]
    pub fn consume(&mut self, count: usize) {
        self.start += count;
    }

    /// Waits until at least `count` bytes are buffered. The end of the stream is an error.
    #[inline]
    pub fn fill(&mut self, count: usize) -> Result<&[u8]> {
        if self.end - self.start < count {
            self.refill(count)?;
        }
        Ok(self.buffered())
    }

    /// Waits for `count` bytes, consumes them and returns them.
    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&[u8]> {
        self.fill(count)?;
        self.start += count;
        Ok(&self.inbox[self.start - count..self.start])
    }

    #[inline(never)]
    fn refill(&mut self, count: usize) -> Result<()> {
        while self.end - self.start < count {
            if self.streak > INBOX_BYTES && self.last_read < SMALL_READ_BYTES && self.tls.is_none() {
                std::thread::sleep(GATHERING_PAUSE);
            }
            self.receive(count).map_err(|cause| self.lost(cause))?;
        }
        Ok(())
    }

    /// Takes in whatever has arrived, without waiting, and returns all that is buffered.
    pub fn poll(&mut self) -> Result<&[u8]> {
        self.plain.0.set_nonblocking(true).map_err(|cause| self.lost(cause))?;
        let received = self.receive(self.end - self.start + 1);
        self.plain.0.set_nonblocking(false).map_err(|cause| self.lost(cause))?;
        match received {
            // A server's last words, already buffered, say more than the closed connection does.
            Err(cause) if cause.kind() != ErrorKind::WouldBlock && self.start == self.end => {
                Err(self.lost(cause))
            }
            _ => Ok(self.buffered()),
        }
    }

    /// Reads once. The inbox grows towards `wanted` only as data arrives, whatever length a peer announces.
    fn receive(&mut self, wanted: usize) -> io::Result<()> {
        if self.start > 0 {
            self.inbox.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.end == self.inbox.len() {
            self.inbox.resize((self.end * 2).min(wanted + INBOX_BYTES), 0);
        }
        let room = &mut self.inbox[self.end..];
        let read = match &mut self.tls {
            Some(tls) => tls.read(room),
            None => self.plain.read(room),
        };
        match read {
            Ok(0) => return Err(io::Error::other("the server closed it")),
            Ok(count) => {
                (self.end, self.streak, self.last_read) = (self.end + count, self.streak + count, count)
            }
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
            Err(cause) => return Err(cause),
        }
        Ok(())
    }

    pub fn send(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.streak = 0;
        while !bytes.is_empty() {
            let written = match &mut self.tls {
                Some(tls) => tls.write(bytes),
                None => self.plain.write(bytes),
            };
            match written {
                Ok(count) => bytes = &bytes[count..],
                // The server may be waiting for us to read its notices before it reads on.
                Err(cause) if is_timeout(&cause) && !self.is_logging_in => drop(self.poll()?),
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => return Err(self.lost(cause)),
            }
        }
        Ok(())
    }

    /// Sends a header and what follows it without copying them together, in one system call if it can.
    pub fn send_parts(&mut self, header: &[u8], body: &[u8]) -> Result<()> {
        let sent = match self.tls {
            None => self.plain.0.send_vectored(&[IoSlice::new(header), IoSlice::new(body)]).unwrap_or(0),
            Some(_) => 0,
        };
        self.send(header.get(sent..).unwrap_or_default())?;
        self.send(&body[sent.saturating_sub(header.len())..])
    }

    /// Sends a farewell if that takes no waiting.
    pub fn send_last(&mut self, bytes: &[u8]) {
        if self.plain.0.set_nonblocking(true).is_ok() {
            drop(match &mut self.tls {
                Some(tls) => tls.write(bytes),
                None => self.plain.write(bytes),
            });
        }
    }

    fn lost(&self, cause: io::Error) -> Error {
        if self.cancel.is_cancelled() {
            Error::cancelled()
        } else if self.is_logging_in && is_timeout(&cause) {
            Error::connection(format!("{} did not answer in time", self.address))
                .with_hint("check that the port belongs to this kind of database")
        } else {
            Error::connection(format!("the connection to {} was lost: {cause}", self.address))
                .with_hint("check the server's log and the network, then run the command again")
        }
    }
}

fn is_timeout(cause: &io::Error) -> bool {
    cause.kind() == ErrorKind::WouldBlock
}

fn open(address: &Address, timeout: Duration) -> io::Result<socket2::Socket> {
    let socket = match address {
        Address::Unix(path) => {
            let socket = socket2::Socket::new(Domain::UNIX, Type::STREAM, None)?;
            socket.connect(&SockAddr::unix(path)?)?;
            socket
        }
        Address::Tcp { host, port } => {
            let mut outcome = Err(io::Error::other("the host has no address"));
            for candidate in (host.as_str(), *port).to_socket_addrs()? {
                outcome = outcome.or_else(|_| std::net::TcpStream::connect_timeout(&candidate, timeout));
            }
            let socket = socket2::Socket::from(outcome?);
            socket.set_tcp_nodelay(true)?;
            let probes =
                TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(10));
            socket.set_tcp_keepalive(&probes)?;
            socket
        }
    };
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(Duration::from_millis(250)))?;
    Ok(socket)
}
