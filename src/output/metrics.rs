//! Serves a stream's figures to Prometheus.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use rowferry_core::{Error, Result};
use rowferry_engine::{Phase, Progress};

const MOST_REQUEST_BYTES: u64 = 16 << 10;
const PATIENCE: Duration = Duration::from_secs(2);

pub fn listen(address: SocketAddr) -> Result<TcpListener> {
    let listener = TcpListener::bind(address).and_then(|listener| Ok((listener.local_addr()?, listener)));
    let (address, listener) =
        listener.map_err(|cause| Error::io(format!("serve metrics at {address}"), cause))?;
    tracing::info!("metrics are at http://{address}/metrics");
    Ok(listener)
}

/// Answers one client after another, for as long as the process lasts.
pub fn serve(listener: &TcpListener, progress: &Progress) {
    for client in listener.incoming() {
        if let Err(cause) = client.and_then(|client| answer(&client, progress)) {
            tracing::debug!("a request for metrics failed: {cause}");
        }
    }
}

fn answer(mut client: &TcpStream, progress: &Progress) -> io::Result<()> {
    client.set_read_timeout(Some(PATIENCE))?;
    client.set_write_timeout(Some(PATIENCE))?;
    let lines = BufReader::new(client.take(MOST_REQUEST_BYTES)).lines();
    let head: Vec<String> =
        lines.take_while(|line| !line.as_ref().is_ok_and(String::is_empty)).collect::<io::Result<_>>()?;
    let (status, body) = match head.first() {
        Some(request) if request.starts_with("GET /metrics") => ("200 OK", render(progress)),
        _ => ("404 Not Found", String::new()),
    };
    let kind = "Content-Type: text/plain; version=0.0.4";
    write!(
        client,
        "HTTP/1.1 {status}\r\n{kind}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
        body.len()
    )
}

fn render(progress: &Progress) -> String {
    let (report, mut page) = (progress.stream(), String::new());
    let quoted = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    let mut family = |name: &str, help: &str, samples: Vec<(String, f64)>| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        page += &format!("# HELP rowferry_{name} {help}.\n# TYPE rowferry_{name} {kind}\n");
        for (labels, value) in samples {
            page +=
                &format!("rowferry_{name}{{pipeline=\"{}\"{labels}}} {value}\n", quoted(&report.pipeline));
        }
    };
    let one = |value: Option<f64>| Vec::from_iter(value.map(|value| (String::new(), value)));
    let count = |count: u64| one(Some(count as f64));
    let (mut changes, mut conflicts) = (Vec::new(), Vec::new());
    for (table, counts) in &report.tables {
        let sample = |label, (value, count): (&str, u64)| {
            (format!(",table=\"{}\",{label}=\"{value}\"", quoted(table)), count as f64)
        };
        let ops = [
            ("insert", counts.inserts),
            ("update", counts.updates),
            ("delete", counts.deletes),
            ("truncate", counts.truncates),
        ];
        changes.extend(ops.map(|op| sample("op", op)));
        conflicts
            .extend([("present", counts.present), ("missing", counts.missing)].map(|row| sample("row", row)));
    }
    family(
        "streaming",
        "1 while changes are followed, 0 during a snapshot",
        count((progress.phase() == Phase::Following).into()),
    );
    family("snapshot_rows", "Rows read for the last snapshot", count(progress.rows()));
    family("changes_total", "Changes committed at the sink", changes);
    family("conflicts_total", "Changes whose row was there already or was missing", conflicts);
    family("transactions_total", "Source transactions committed at the sink", count(report.transactions));
    family("sink_transactions_total", "Sink transactions that held them", count(report.sink_transactions));
    family("rejected_total", "Changes written to the rejects file", count(report.rejected_rows));
    family("reconnects_total", "Connections made again after a fault", count(report.reconnects));
    family("lag_seconds", "How far the sink is behind the source", one(report.lag_seconds()));
    family(
        "behind_bytes",
        "The source's log after the sink's position",
        one(report.bytes_behind.map(|bytes| bytes as f64)),
    );
    family(
        "retained_bytes",
        "The log that the source keeps for this pipeline",
        one(report.retained.as_ref().map(|retained| retained.bytes as f64)),
    );
    page
}
