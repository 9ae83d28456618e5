//! The greeting, TLS and the ways to prove a password.

use openssl::rsa::{Padding, Rsa};
use openssl::sha::{sha1, sha256};
use rowferry_core::{Cancel, Error, Result};
use rowferry_net::{Address, Socket, TlsMode};

use super::packet::Packets;
use super::{Connection, END, ERROR, Fields, OK, Outgoing, malformed, server_error};
use crate::settings::Settings;

mod capability {
    pub const LONG_PASSWORD: u32 = 1;
    /// An UPDATE then counts the rows that it finds, even those that it leaves as they were.
    pub const FOUND_ROWS: u32 = 1 << 1;
    pub const LONG_FLAG: u32 = 1 << 2;
    pub const DATABASE: u32 = 1 << 3;
    pub const LOCAL_FILES: u32 = 1 << 7;
    pub const PROTOCOL_41: u32 = 1 << 9;
    pub const TLS: u32 = 1 << 11;
    pub const TRANSACTIONS: u32 = 1 << 13;
    pub const SECURE_CONNECTION: u32 = 1 << 15;
    pub const PLUGINS: u32 = 1 << 19;
    pub const ATTRIBUTES: u32 = 1 << 20;
    pub const LONG_PROOF: u32 = 1 << 21;
}

const PROTOCOL_VERSION: u8 = 10;
const MOST_PACKET_BYTES: u32 = 1 << 30;
const UTF8MB4_GENERAL_CI: u8 = 45;
const NONCE_BYTES: usize = 20;
const MORE_DATA: u8 = 0x01;
const MOST_ROUNDS: usize = 10;

const NATIVE: &str = "mysql_native_password";
const CACHING_SHA2: &str = "caching_sha2_password";
const SHA256: &str = "sha256_password";
const CLEAR: &str = "mysql_clear_password";

struct Login<'a> {
    settings: &'a Settings,
    /// From the password command.
    fresh_password: Option<String>,
    packets: Packets,
    plugin: String,
    nonce: Vec<u8>,
    awaits_key: bool,
}

impl Connection {
    pub fn open(settings: &Settings, address: &Address, cancel: &Cancel) -> Result<Self> {
        let fresh_password = settings.access.fresh_password(cancel)?;
        let packets = Packets::new(Socket::connect(address, &settings.access, cancel)?);
        let mut login = Login {
            settings,
            fresh_password,
            packets,
            plugin: NATIVE.into(),
            nonce: Vec::new(),
            awaits_key: false,
        };
        let (id, offered) = login.read_greeting()?;
        login.introduce(offered)?;
        login.answer_challenges()?;
        Ok(Self {
            packets: login.packets,
            id,
            round_trip: std::time::Duration::MAX,
            commits_each_statement: false,
        })
    }
}

impl Login<'_> {
    /// Returns the connection's id and the server's capabilities.
    fn read_greeting(&mut self) -> Result<(u32, u32)> {
        // Another protocol's first bytes would pass for the length of a packet that never ends.
        if self.packets.socket.fill(4)?[2..4] != [0, 0] {
            return Err(malformed());
        }
        let mut fields = match self.packets.receive()? {
            [PROTOCOL_VERSION, rest @ ..] => Fields(rest),
            [ERROR, rest @ ..] => return Err(server_error(rest)),
            _ => return Err(malformed()),
        };
        let (_version, id) = (fields.terminated(), fields.u32()?);
        let (nonce_start, _filler, low) = (fields.bytes(8)?, fields.u8()?, fields.u16()?);
        let (_collation, _status, high) = (fields.u8()?, fields.u16()?, fields.u16()?);
        let (nonce_length, _reserved) = (usize::from(fields.u8()?), fields.bytes(10)?);
        self.nonce = [nonce_start, fields.bytes(nonce_length.max(NONCE_BYTES + 1) - 8)?].concat();
        self.nonce.truncate(NONCE_BYTES);
        // The server switches to the account's own plug-in if this is not the one.
        if fields.terminated() == CACHING_SHA2.as_bytes() {
            self.plugin = CACHING_SHA2.into();
        }
        Ok((id, u32::from(high) << 16 | u32::from(low)))
    }

    fn introduce(&mut self, offered: u32) -> Result<()> {
        use capability::*;
        let settings = self.settings;
        let needed = PROTOCOL_41 | SECURE_CONNECTION | PLUGINS;
        if offered & needed != needed {
            return Err(
                Error::usage("the server is too old").with_hint("use MySQL 5.7, MariaDB 10.3 or later")
            );
        }
        let uses_tls = match settings.tls.mode {
            TlsMode::Disable => false,
            TlsMode::Prefer => offered & TLS != 0 && !self.is_local(),
            _ if offered & TLS != 0 => true,
            _ => {
                let address = self.packets.socket.address();
                return Err(Error::usage(format!("{address} does not offer TLS, which the URL requires")));
            }
        };
        let when = |condition: bool, capability: u32| if condition { capability } else { 0 };
        let capabilities = needed
            | LONG_PASSWORD
            | FOUND_ROWS
            | offered & (LONG_FLAG | TRANSACTIONS | ATTRIBUTES | LONG_PROOF)
            | when(uses_tls, TLS)
            | when(settings.database.is_some(), DATABASE)
            | when(settings.allows_local_infile, LOCAL_FILES);
        let start: [&[u8]; 4] =
            [&capabilities.to_le_bytes(), &MOST_PACKET_BYTES.to_le_bytes(), &[UTF8MB4_GENERAL_CI], &[0; 23]];
        if uses_tls {
            self.packets.send(&mut Outgoing::new(&start.concat()))?;
            self.packets.socket.start_tls(&settings.tls)?;
        }
        let mut response = Outgoing::new(&start.concat());
        response.put_terminated(&settings.user);
        response.put_sized(&self.first_proof()?);
        settings.database.iter().for_each(|database| response.put_terminated(database));
        response.put_terminated(&self.plugin);
        if capabilities & ATTRIBUTES != 0 {
            response.put_sized(b"\x0cprogram_name\x08rowferry");
        }
        self.packets.send(&mut response)
    }

    fn answer_challenges(&mut self) -> Result<()> {
        const FOUND_IN_CACHE: u8 = 3;
        const SEND_PASSWORD: u8 = 4;
        const ASK_FOR_KEY: u8 = 2;
        for _ in 0..MOST_ROUNDS {
            let packet = self.packets.receive()?.to_vec();
            let answer = match packet.as_slice() {
                [OK, ..] => return Ok(()),
                [ERROR, rest @ ..] => return Err(server_error(rest)),
                [END, rest @ ..] => {
                    let mut fields = Fields(rest);
                    self.plugin = String::from_utf8_lossy(fields.terminated()).into_owned();
                    self.nonce = fields.0.iter().take(NONCE_BYTES).copied().collect();
                    self.first_proof()?
                }
                [MORE_DATA, key @ ..] if std::mem::take(&mut self.awaits_key) => {
                    self.encrypted_password(key)?
                }
                [MORE_DATA, FOUND_IN_CACHE] => continue,
                [MORE_DATA, SEND_PASSWORD] if self.plugin == CACHING_SHA2 => {
                    self.whole_password(ASK_FOR_KEY)?
                }
                _ => return Err(malformed()),
            };
            self.packets.send(&mut Outgoing::new(&answer))?;
        }
        Err(malformed())
    }

    fn first_proof(&mut self) -> Result<Vec<u8>> {
        const ASK_FOR_KEY: u8 = 1;
        let (password, nonce) = (self.password(), self.nonce.as_slice());
        match self.plugin.as_str() {
            NATIVE | CACHING_SHA2 if password.is_empty() => Ok(Vec::new()),
            SHA256 if password.is_empty() => Ok(vec![0]),
            "auth_socket" | "unix_socket" => Ok(Vec::new()),
            NATIVE => Ok(xor(&sha1(password), &sha1(&[nonce, &sha1(&sha1(password))].concat()))),
            CACHING_SHA2 => {
                Ok(xor(&sha256(password), &sha256(&[&sha256(&sha256(password)), nonce].concat())))
            }
            SHA256 => self.whole_password(ASK_FOR_KEY),
            CLEAR if self.may_send_cleartext() => Ok(self.terminated_password()),
            CLEAR => Err(Error::usage("the server asks for the password in clear text")
                .with_hint("add ssl-mode=VERIFY_IDENTITY to the URL, or else enable-cleartext-plugin=true")),
            other => Err(Error::usage(format!("the account logs in by {other:?}, which is not supported"))
                .with_hint(format!("use an account with {CACHING_SHA2} or {NATIVE}"))),
        }
    }

    /// The password itself where nobody can listen, otherwise under the server's key, or a request for that key.
    fn whole_password(&mut self, ask_for_key: u8) -> Result<Vec<u8>> {
        if self.packets.socket.is_encrypted() || self.is_local() {
            Ok(self.terminated_password())
        } else if let Some(path) = &self.settings.server_key {
            let key =
                std::fs::read(path).map_err(|cause| Error::io(format!("read {}", path.display()), cause))?;
            self.encrypted_password(&key)
        } else if self.settings.may_fetch_server_key {
            self.awaits_key = true;
            Ok(vec![ask_for_key])
        } else {
            Err(Error::usage(
                "without TLS this login needs the server's public key, which the URL forbids fetching",
            )
            .with_hint("use TLS, or name the key's file with server-public-key-path"))
        }
    }

    fn encrypted_password(&self, pem: &[u8]) -> Result<Vec<u8>> {
        let key =
            Rsa::public_key_from_pem(pem).map_err(|_| Error::usage("the server's public key is unusable"))?;
        let mut encrypted = vec![0; key.size() as usize];
        key.public_encrypt(
            &xor(&self.terminated_password(), &self.nonce),
            &mut encrypted,
            Padding::PKCS1_OAEP,
        )
        .map_err(|_| Error::usage("the password is too long for the server's key").with_hint("use TLS"))?;
        Ok(encrypted)
    }

    fn password(&self) -> &[u8] {
        self.fresh_password.as_ref().unwrap_or(&self.settings.password).as_bytes()
    }

    fn terminated_password(&self) -> Vec<u8> {
        [self.password(), &[0]].concat()
    }

    /// A cloud's short-lived token can be sent in no other way.
    fn may_send_cleartext(&self) -> bool {
        let is_token = self.fresh_password.is_some() && self.packets.socket.is_encrypted();
        is_token || self.settings.allows_cleartext || self.settings.tls.mode >= TlsMode::VerifyCa
    }

    fn is_local(&self) -> bool {
        matches!(self.packets.socket.address(), Address::Unix(_))
    }
}

fn xor(bytes: &[u8], mask: &[u8]) -> Vec<u8> {
    bytes.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask).collect()
}
