//! What ReplicaDB's command line means by S3.

use rowferry_core::value::parse_bool;
use rowferry_core::{Endpoint, Mode, Pipeline, Result};

use crate::registry;

/// The manual's older parameters, and those that have taken their place.
const ALIASES: [(&str, &str); 4] = [
    ("csv.FieldSeparator", "format.delimiter"),
    ("csv.TextDelimiter", "format.quote"),
    ("csv.LineDelimiter", "format.recordSeparator"),
    ("csv.Header", "format.firstRecordAsHeader"),
];

pub fn adapt(pipeline: &mut Pipeline) -> Result<()> {
    if registry::find(&pipeline.source.url)?.is_s3() {
        adapt_endpoint(&mut pipeline.source);
    }
    if registry::find(&pipeline.sink.url)?.is_s3() {
        adapt_endpoint(&mut pipeline.sink);
        let count = pipeline.jobs.map_or(1, usize::from);
        pipeline.sink.parameters.push(("s3.objectCount".to_owned(), count.to_string()));
        // In every mode, objects are replaced by those of the same key.
        pipeline.load.mode =
            if is_on(&pipeline.sink, "row.isObject") { Mode::Overwrite } else { Mode::Complete };
    }
    Ok(())
}

fn is_on(endpoint: &Endpoint, name: &str) -> bool {
    endpoint.parameter(name).is_some_and(|text| parse_bool(text.trim().as_bytes()) == Some(true))
}

fn adapt_endpoint(endpoint: &mut Endpoint) {
    let renamed = ALIASES.iter().filter_map(|(old, new)| Some((*new, endpoint.parameter(old)?)));
    let quoting = is_on(endpoint, "csv.AlwaysDelimitText").then_some(("format.quoteMode", "ALL_NON_NULL"));
    let implied = renamed.chain(quoting).chain([("s3.endpointInUrl", "true")]);
    let implied: Vec<_> = implied.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    // In front, so that the newer spelling wins.
    endpoint.parameters.splice(0..0, implied);
}
