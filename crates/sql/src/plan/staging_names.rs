//! A staging table's name ends in `repdb` and twelve digits. The first six tell the pipeline, so that its next run
//! finds what a killed one has left. The others are random, so that two runs can never fill one table.

use std::hash::{BuildHasher, RandomState};

use rowferry_core::{LoadRequest, short_hash};

use super::Target;
use crate::Dialect;

const DIGITS: usize = 6;

pub(crate) struct StagingNames {
    mark: String,
}

fn digits(number: u64) -> String {
    format!("{:0DIGITS$}", number % 10u64.pow(DIGITS as u32))
}

impl StagingNames {
    pub fn of(pipeline: &str) -> Self {
        let number = u64::from_str_radix(&short_hash([pipeline]), 16).expect("a hash is in hex");
        Self { mark: format!("repdb{}", digits(number)) }
    }

    pub fn fresh(&self, stem: &str, most_bytes: usize) -> String {
        let suffix = self.mark.clone() + &digits(RandomState::new().hash_one(()));
        stem[..stem.floor_char_boundary(most_bytes.saturating_sub(suffix.len()))].to_owned() + &suffix
    }

    pub fn is_in(&self, quoted: &str) -> bool {
        quoted.contains(&self.mark)
    }

    pub fn has(&self, name: &str) -> bool {
        name.rsplit_once(&self.mark)
            .is_some_and(|(_, rest)| rest.len() == DIGITS && rest.bytes().all(|byte| byte.is_ascii_digit()))
    }
}

/// Where a load's staging tables are made; `None` if they are temporary, which not even a kill leaves behind.
pub(crate) fn staging_schema(
    dialect: &impl Dialect,
    request: &LoadRequest<'_>,
    target: &Target,
) -> Option<String> {
    match &request.options.staging.schema {
        Some(schema) => Some(schema.stored(dialect.features().default_case)),
        None if target.facts.rights.create_temporary && dialect.has_session_tables() => None,
        None => Some(target.id.schema.clone()),
    }
}
