use rowferry_core::{Error, Result};

/// From OpenSSL, and so fit for keys and nonces.
pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    openssl::rand::rand_bytes(&mut bytes).map_err(|cause| Error::io("get random bytes", cause.into()))?;
    Ok(bytes)
}
