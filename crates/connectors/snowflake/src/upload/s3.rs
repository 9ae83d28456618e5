//! AWS Signature Version 4, for a PUT with no query.

use faster_hex::hex_string;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sha::sha256;
use openssl::sign::Signer;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Url;
use rowferry_core::Result;
use rowferry_core::value::Timestamp;

use super::{Headers, Place};
use crate::api::malformed;

pub fn sign(place: &Place, url: &Url, headers: &mut Headers, body: &[u8]) -> Result<()> {
    let (date, time) = Timestamp::now().parts();
    let ((year, month, day), clock) = (date.parts(), time.clock());
    let today = format!("{year:04}{month:02}{day:02}");
    let now = format!("{today}T{:02}{:02}{:02}Z", clock.hours, clock.minutes, clock.seconds);
    let content = hex_string(&sha256(body));
    let own = [("host", url.authority()), ("x-amz-date", &now), ("x-amz-content-sha256", &content)];
    let token = place.credential("AWS_TOKEN").map(|token| ("x-amz-security-token", token));
    headers.extend(own.into_iter().chain(token).map(|(name, value)| (name.to_owned(), value.to_owned())));
    headers.sort();

    let names = headers.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(";");
    let lines: String = headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
    let request = format!("PUT\n{}\n\n{lines}\n{names}\n{content}", url.path());
    let scope = [&today, place.region.as_deref().unwrap_or_default(), "s3", "aws4_request"];
    let signed =
        format!("AWS4-HMAC-SHA256\n{now}\n{}\n{}", scope.join("/"), hex_string(&sha256(request.as_bytes())));
    let secret = format!("AWS4{}", place.needed("AWS_SECRET_KEY")?).into_bytes();
    let signature =
        scope.into_iter().chain([&*signed]).try_fold(secret, |key, message| hmac(&key, message))?;
    let credential = format!("{}/{}", place.needed("AWS_KEY_ID")?, scope.join("/"));
    headers.push((
        "authorization".to_owned(),
        format!(
            "AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders={names}, Signature={}",
            hex_string(&signature)
        ),
    ));
    Ok(())
}

/// A part of a path, in the one spelling that a signature allows.
pub fn escaped(part: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(part, RESERVED).to_string()
}

fn hmac(key: &[u8], message: &str) -> Result<Vec<u8>> {
    let key = PKey::hmac(key).map_err(malformed)?;
    Signer::new(MessageDigest::sha256(), &key)
        .and_then(|mut signer| signer.sign_oneshot_to_vec(message.as_bytes()))
        .map_err(malformed)
}
