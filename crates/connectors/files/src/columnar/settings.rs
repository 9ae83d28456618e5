//! An endpoint's parameters, checked.

use rowferry_core::{Endpoint, Error, Result};

use super::Footer;
use crate::bytes::Location;
use crate::{place, settings};

/// The parameters that describe text, their flags, and whether two files both get them.
const TEXT_OPTIONS: [(&str, &str, bool); 10] = [
    ("format.quote", "--quote", true),
    ("format.nullString", "--null", true),
    ("format.firstRecordAsHeader", "--header or --no-header", true),
    ("format.delimiter", "a delimiter", false),
    ("format.ignoreEmptyLines", "--skip-empty-rows", false),
    ("format.maxRecordMiB", "--max-record-mib", false),
    ("encoding", "--encoding", false),
    (Endpoint::CHARSET, "--source-charset", false),
    ("date.order", "--date-order", false),
    ("decimal.mark", "--decimal-mark", false),
];

pub struct Settings {
    /// One of the format's codecs, if the user has chosen.
    pub codec: Option<&'static str>,
    /// Whether the run is from ReplicaDB's command line, whose users' readers expect its types.
    pub is_declared: bool,
}

impl Settings {
    pub(super) fn new<F: Footer>(endpoint: &Endpoint, location: &Location) -> Result<Self> {
        if location.is_compressed() {
            return Err(Error::usage(format!(
                "{location} is {}, which is not compressed as a whole",
                F::NAME
            ))
            .with_hint("leave the second extension out; --compression chooses the codec inside the file"));
        }
        let (is_declared, is_paired) =
            (place::is_declared(endpoint), endpoint.parameter(Endpoint::PAIRED).is_some());
        for (key, flag, is_shared) in TEXT_OPTIONS {
            // An options file may keep the parameters of a format that it no longer uses.
            if endpoint.parameter(key).is_some() && !(is_declared || is_shared && is_paired) {
                return Err(Error::usage(format!("{flag} describes text, and {location} is {}", F::NAME)));
            }
        }
        let find = |name: &str| {
            F::CODECS.iter().copied().find(|codec| codec.eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
                Error::usage(format!("{} has no compression {name:?}", F::NAME))
                    .with_hint(format!("choose one of {}", F::CODECS.join(", ")))
            })
        };
        let own_key = format!("{}.compression", F::NAME.to_ascii_lowercase());
        let codec = settings::text(endpoint, &own_key).or(endpoint.parameter("file.compression"));
        Ok(Self { codec: codec.map(find).transpose()?, is_declared })
    }
}
