//! Secrets are stored under AES-256-GCM, bound to their owner's id, with the version of the key beside them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use openssl::symm::{Cipher, decrypt_aead, encrypt_aead};
use rowferry_core::{Error, Result};
use rowferry_net::random;
use serde::{Deserialize, Serialize};

use crate::Settings;
use crate::home::Home;
use crate::store::{Db, args};

const OWN_FILE: &str = "keyring.json";
const NONCE_BYTES: usize = 12;
const TAG_BYTES: usize = 16;

pub type Secrets = BTreeMap<String, String>;

pub enum KeySource {
    File(PathBuf),
    /// Each version with its key in Base64; the current one first.
    Inline(Vec<(String, String)>),
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Written {
    current_version: String,
    keys: BTreeMap<String, String>,
}

pub struct Keyring {
    pub current_version: String,
    keys: BTreeMap<String, [u8; 32]>,
}

impl Keyring {
    /// Fails unless it opens what is stored.
    pub fn open(settings: &Settings, home: &Home, db: &Db<'_>) -> Result<Self> {
        let samples: Vec<String> = db.all("SELECT min(owner_id) FROM secrets GROUP BY key_version", &[])?;
        let written = match &settings.keys {
            Some(KeySource::Inline(keys)) => Written {
                current_version: keys.first().map(|(version, _)| version.clone()).unwrap_or_default(),
                keys: keys.iter().rev().cloned().collect(),
            },
            Some(KeySource::File(path)) => {
                let text = std::fs::read_to_string(path);
                parse(
                    &text
                        .map_err(|cause| Error::io(format!("read the keyring {}", path.display()), cause))?,
                )?
            }
            None if settings.database.is_some() => {
                return Err(Error::usage("nodes that share a database must share a keyring")
                    .with_hint("name its file with --keyring; docs/server.md shows how to make one"));
            }
            None => parse(&home.read_or_make(OWN_FILE, || {
                match samples.is_empty() {
                    true => {
                        let keys = [("v1".to_owned(), STANDARD.encode(random::<32>()?))].into();
                        Ok(crate::store::to_json(&Written { current_version: "v1".to_owned(), keys }))
                    }
                    false => Err(Error::usage("the keyring is missing, and secrets are stored under it")
                        .with_hint(format!("restore {}", home.file(OWN_FILE).display()))),
                }
            })?)?,
        };
        let keyring = Self::of(written)?;
        samples.iter().try_for_each(|owner| keyring.load(db, owner).map(drop))?;
        Ok(keyring)
    }

    fn of(Written { current_version, keys }: Written) -> Result<Self> {
        let decode = |(version, key): (String, String)| {
            let key = STANDARD.decode(key.trim()).ok().and_then(|bytes| bytes.try_into().ok());
            Ok((version, key.ok_or_else(|| Error::usage("a key of the keyring is not 32 bytes in Base64"))?))
        };
        let keys: BTreeMap<String, [u8; 32]> = keys.into_iter().map(decode).collect::<Result<_>>()?;
        match keys.contains_key(&current_version) {
            true => Ok(Self { current_version, keys }),
            false => Err(Error::usage("the keyring has no key of its current version")),
        }
    }

    pub fn versions(&self) -> Vec<String> {
        self.keys.keys().cloned().collect()
    }

    pub fn save(&self, db: &Db<'_>, owner: &str, secrets: &Secrets) -> Result<()> {
        let (nonce, mut tag) = (random::<NONCE_BYTES>()?, [0; TAG_BYTES]);
        let (key, plain) = (&self.keys[&self.current_version], crate::store::to_json(secrets));
        let sealed = encrypt_aead(
            Cipher::aes_256_gcm(),
            key,
            Some(&nonce),
            owner.as_bytes(),
            plain.as_bytes(),
            &mut tag,
        );
        let sealed = sealed.map_err(|cause| Error::data(format!("cannot encrypt: {cause}")))?;
        db.run(
            "INSERT INTO secrets (owner_id, key_version, sealed) VALUES (?, ?, ?) \
             ON CONFLICT (owner_id) DO UPDATE SET key_version = excluded.key_version, sealed = excluded.sealed",
            args![owner, &self.current_version, STANDARD.encode([&nonce[..], &tag, &sealed].concat())],
        )
    }

    pub fn load(&self, db: &Db<'_>, owner: &str) -> Result<Secrets> {
        let stored = db.first("SELECT key_version, sealed FROM secrets WHERE owner_id = ?", args![owner])?;
        let Some((version, sealed)): Option<(String, String)> = stored else { return Ok(Secrets::new()) };
        let open = || {
            let bytes = STANDARD.decode(sealed).ok()?;
            let (nonce, rest) = bytes.split_at_checked(NONCE_BYTES)?;
            let ((tag, sealed), key) = (rest.split_at_checked(TAG_BYTES)?, self.keys.get(&version)?);
            let plain = decrypt_aead(Cipher::aes_256_gcm(), key, Some(nonce), owner.as_bytes(), sealed, tag);
            serde_json::from_slice(&plain.ok()?).ok()
        };
        open().ok_or_else(|| {
            Error::data(format!("the keyring cannot open a secret that is stored under the key {version}"))
                .with_hint("keep each old key in the keyring until /keyring/status says converged")
        })
    }
}

/// The parser's own message could quote a key.
fn parse(text: &str) -> Result<Written> {
    serde_json::from_str(text).map_err(|_| {
        Error::usage("the keyring is malformed")
            .with_hint(r#"it is {"currentVersion": "v1", "keys": {"v1": "32 BYTES IN BASE64"}}"#)
    })
}
