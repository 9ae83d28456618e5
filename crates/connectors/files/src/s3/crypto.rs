//! The hashes with which requests are signed, from the OpenSSL that is linked anyway.

use object_store::client::{
    CryptoProvider, DigestAlgorithm, DigestContext, HmacContext, Signer, SigningAlgorithm,
};
use object_store::{Error, Result};
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sha::Sha256;

#[derive(Debug)]
pub struct OpenSsl;

#[derive(Default)]
struct Digest {
    state: Sha256,
    sum: [u8; 32],
}

struct Hmac {
    secret: Vec<u8>,
    message: Vec<u8>,
    sum: Vec<u8>,
}

fn unsupported() -> Error {
    Error::NotSupported { source: "S3 is signed with SHA-256 alone".into() }
}

impl CryptoProvider for OpenSsl {
    fn digest(&self, algorithm: DigestAlgorithm) -> Result<Box<dyn DigestContext>> {
        if algorithm == DigestAlgorithm::Sha256 { Ok(Box::<Digest>::default()) } else { Err(unsupported()) }
    }

    fn hmac(&self, algorithm: DigestAlgorithm, secret: &[u8]) -> Result<Box<dyn HmacContext>> {
        let hmac = Hmac { secret: secret.to_vec(), message: Vec::new(), sum: Vec::new() };
        if algorithm == DigestAlgorithm::Sha256 { Ok(Box::new(hmac)) } else { Err(unsupported()) }
    }

    fn sign(&self, _: SigningAlgorithm, _: &[u8]) -> Result<Box<dyn Signer>> {
        Err(unsupported())
    }
}

impl DigestContext for Digest {
    fn update(&mut self, data: &[u8]) {
        self.state.update(data);
    }

    fn finish(&mut self) -> Result<&[u8]> {
        self.sum = std::mem::take(&mut self.state).finish();
        Ok(&self.sum)
    }
}

impl HmacContext for Hmac {
    fn update(&mut self, data: &[u8]) {
        self.message.extend_from_slice(data);
    }

    fn finish(&mut self) -> Result<&[u8]> {
        let signed = PKey::hmac(&self.secret).and_then(|key| {
            openssl::sign::Signer::new(MessageDigest::sha256(), &key)?.sign_oneshot_to_vec(&self.message)
        });
        self.sum = signed.map_err(|cause| Error::Generic { store: "OpenSSL", source: cause.into() })?;
        Ok(&self.sum)
    }
}
