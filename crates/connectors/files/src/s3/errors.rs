//! A failed request as one line. A store's answer may echo keys and tokens, so only its code and message are shown.

use std::error::Error as _;

use object_store::client::HttpError;
use rowferry_core::Error;

use crate::bytes::ACCESS_DENIED;

/// `action` reads as in "cannot write s3://bucket/key".
pub fn explain(action: &str, cause: &object_store::Error) -> Error {
    let chain = || std::iter::successors(cause.source(), |&cause| cause.source());
    let deepest = chain().last().map_or_else(|| cause.to_string(), ToString::to_string);
    if chain().any(|cause| cause.is::<HttpError>()) {
        let message = format!("cannot {action}: {deepest}");
        return match deepest.contains("certificate") {
            true => Error::usage(message).with_hint("name the authority's certificate in AWS_CA_BUNDLE"),
            false => Error::connection(message).with_hint("check the store's address, and the network"),
        };
    }
    let element = |name: &str| Some(deepest.split_once(&format!("<{name}>"))?.1.split_once("</")?.0);
    let is_forbidden = matches!(cause, object_store::Error::PermissionDenied { .. });
    let code = element("Code").or(is_forbidden.then_some(ACCESS_DENIED));
    let said = element("Message").unwrap_or_else(|| deepest.split(['<', '\n']).next().unwrap_or_default());
    let message = format!("cannot {action}: {}", said.trim_end_matches([' ', ':', '.']));
    let is_passing =
        matches!(code, Some("SlowDown" | "InternalError" | "ServiceUnavailable" | "RequestTimeout"));
    let error = match code {
        Some(code) if is_passing => Error::connection(format!("{message} ({code})")),
        Some(code) => Error::server(format!("{message} ({code})")).with_code(code),
        None => Error::server(message),
    };
    match code {
        Some("NoSuchBucket") => error.with_hint("check the bucket's name, or create it"),
        Some("InvalidAccessKeyId" | "SignatureDoesNotMatch" | "InvalidToken" | "ExpiredToken") => {
            error.with_hint("check the access key, the secret key and any session token")
        }
        Some(ACCESS_DENIED) => error.with_hint("check the keys, and what their policy allows"),
        Some("AuthorizationHeaderMalformed" | "PermanentRedirect") => error.with_hint(REGION_HINT),
        None if deepest.contains("redirect") => error.with_hint(REGION_HINT),
        _ => error,
    }
}

const REGION_HINT: &str = "name the bucket's region in AWS_REGION";
