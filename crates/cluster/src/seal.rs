//! Keeps messages secret from Temporal, and keeps whoever lacks the cluster's key from giving a worker orders.
//!
//! A sealed message is `RELEASE:BASE64`, of a nonce, the compressed JSON under AES-256-GCM, and its tag.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use openssl::sha::sha256;
use openssl::symm::{Cipher, decrypt_aead, encrypt_aead};
use rowferry_core::{Error, Result, Secret};
use rowferry_net::random;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Plans are not meant to be understood by any other.
const RELEASE: &str = env!("CARGO_PKG_VERSION");
const LEAST_KEY_BYTES: usize = 32;
const NONCE_BYTES: usize = 12;
const TAG_BYTES: usize = 16;
/// Temporal takes 2 MiB in one payload.
const MOST_SEALED_BYTES: usize = 2_000_000;

#[derive(Clone)]
pub(crate) struct Seal([u8; 32]);

impl Seal {
    pub fn new(key: &Secret) -> Result<Self> {
        if key.0.trim().len() < LEAST_KEY_BYTES {
            return Err(Error::usage(format!(
                "ROWFERRY_CLUSTER_KEY must be set, to {LEAST_KEY_BYTES} characters or more"
            ))
            .with_hint(
                "make one with `openssl rand -hex 32`, and give the same to every worker and command",
            ));
        }
        Ok(Self(sha256(key.0.trim().as_bytes())))
    }

    /// Each run has a key of its own, so that no message serves in another.
    pub fn for_run(&self, run: &str) -> Self {
        Self(sha256(&[&self.0, run.as_bytes()].concat()))
    }

    /// It opens only with the same `context`. An answer's is the question.
    pub fn close(&self, message: &impl Serialize, context: &str) -> Result<String> {
        let unsent =
            |cause: &dyn std::fmt::Display| Error::usage(format!("cannot send to the cluster: {cause}"));
        let json = serde_json::to_vec(message).map_err(|cause| unsent(&cause))?;
        let mut packer = DeflateEncoder::new(Vec::new(), Compression::fast());
        let packed = std::io::Write::write_all(&mut packer, &json).and_then(|()| packer.finish());
        let (packed, nonce) = (packed.map_err(|cause| unsent(&cause))?, random::<NONCE_BYTES>()?);
        let mut tag = [0; TAG_BYTES];
        let secret =
            encrypt_aead(Cipher::aes_256_gcm(), &self.0, Some(&nonce), context.as_bytes(), &packed, &mut tag);
        let secret = secret.map_err(|cause| unsent(&cause))?;
        let sealed = format!("{RELEASE}:{}", BASE64_STANDARD.encode([&nonce[..], &secret, &tag].concat()));
        if sealed.len() > MOST_SEALED_BYTES {
            return Err(unsent(&"a plan or a report is over 2 MB even when it is compressed")
                .with_hint("copy fewer tables in one run, or cut them into fewer slices"));
        }
        Ok(sealed)
    }

    /// `None` if it is of another key, release or context, or is damaged.
    pub fn open<T: DeserializeOwned>(&self, sealed: &str, context: &str) -> Option<T> {
        let bytes = BASE64_STANDARD.decode(sealed.strip_prefix(RELEASE)?.strip_prefix(':')?).ok()?;
        let (nonce, rest) = bytes.split_first_chunk::<NONCE_BYTES>()?;
        let (secret, tag) = rest.split_last_chunk::<TAG_BYTES>()?;
        let packed =
            decrypt_aead(Cipher::aes_256_gcm(), &self.0, Some(nonce), context.as_bytes(), secret, tag)
                .ok()?;
        serde_json::from_reader(std::io::BufReader::new(DeflateDecoder::new(&packed[..]))).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_opens_only_with_its_key_run_and_context() {
        let [ours, theirs] = ["a", "b"].map(|letter| Seal::new(&Secret(letter.repeat(32))).unwrap());
        let sealed = ours.for_run("1").close(&"hunter2", "question").unwrap();
        let open =
            |seal: &Seal, run, sealed: &str, context| seal.for_run(run).open::<String>(sealed, context);
        assert_eq!(open(&ours, "1", &sealed, "question").as_deref(), Some("hunter2"));
        assert_eq!(open(&theirs, "1", &sealed, "question"), None);
        assert_eq!(open(&ours, "2", &sealed, "question"), None);
        assert_eq!(open(&ours, "1", &sealed, "another"), None);
        assert_eq!(open(&ours, "1", &format!("9{sealed}"), "question"), None);
        assert!((0..sealed.len()).all(|end| open(&ours, "1", &sealed[..end], "question").is_none()));
    }
}
