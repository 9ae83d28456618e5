//! The protocol of Snowflake's own drivers: JSON over HTTPS, with a session that lives on the server.

pub mod http;
mod login;
mod results;

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use reqwest::blocking::Client as HttpClient;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use reqwest::{Method, Url};
pub use results::Answer;
use rowferry_core::{Cancel, CancelHook, Error, ErrorKind, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::http::Repeat;
use crate::settings::Settings;

/// Snowflake's codes that we act on.
pub mod code {
    pub const LOCK_TIMEOUT: &str = "000625";
    pub const NO_WAREHOUSE: &str = "000606";
    pub const IN_PROGRESS: [&str; 2] = ["333333", "333334"];
    pub const TOKEN_EXPIRED: &str = "390112";
    pub const SESSION_GONE: [&str; 5] = ["390104", "390111", "390113", "390114", "390115"];
}

const STATEMENTS: &str = "/queries/v1/query-request";
/// For what must not hold up the end of a run.
const HURRY: Duration = Duration::from_secs(5);
/// The server itself holds a question about a running statement for a while.
const POLL_PAUSE: Duration = Duration::from_millis(50);

#[derive(Deserialize)]
struct Reply {
    #[serde(default)]
    success: bool,
    code: Option<String>,
    message: Option<String>,
    #[serde(default)]
    data: Value,
}

impl Reply {
    fn has_code(&self, codes: &[&str]) -> bool {
        self.code.as_deref().is_some_and(|code| codes.contains(&code))
    }

    fn into_data<T: DeserializeOwned>(self) -> Result<T> {
        if self.success {
            // The error would quote the reply, which may hold keys.
            return serde_json::from_value(self.data)
                .map_err(|_| malformed("a field is missing or of the wrong type"));
        }
        let kind = if self.has_code(&code::SESSION_GONE) { ErrorKind::Connection } else { ErrorKind::Server };
        let error = Error::new(
            kind,
            self.message.as_deref().unwrap_or("Snowflake gave no reason").replace('\n', " "),
        );
        let error = match self.code.as_deref() {
            Some(code::NO_WAREHOUSE) => error.with_hint("add warehouse=NAME to the URL"),
            Some(code::LOCK_TIMEOUT) => {
                error.with_hint("another transaction holds the table; see SHOW TRANSACTIONS")
            }
            _ => error,
        };
        Err(self.code.into_iter().fold(error, Error::with_code))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tokens {
    #[serde(alias = "sessionToken")]
    token: String,
    master_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Welcome {
    #[serde(flatten)]
    tokens: Tokens,
    session_id: Option<u64>,
    session_info: Place,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Place {
    database_name: Option<String>,
    schema_name: Option<String>,
}

/// What a cancellation needs of a session.
struct Line {
    http: HttpClient,
    origin: String,
    tokens: Mutex<Tokens>,
    /// The request of the statement in hand.
    running: Mutex<Option<String>>,
}

impl Line {
    fn call(&self, path: &str, body: Option<&Value>, token: &str, cancel: &Cancel) -> Result<Reply> {
        let (method, repeat) =
            if body.is_some() { (Method::POST, Repeat::IfTurnedAway) } else { (Method::GET, Repeat::Freely) };
        let reply = http::send("Snowflake", repeat, cancel, |earlier| {
            // A statement that was sent before must say so, as the drivers' do, or it might run twice.
            let is_repeated = earlier > 0 && path.starts_with(STATEMENTS);
            let mark = if is_repeated { format!("&retryCount={earlier}") } else { String::new() };
            self.request(method.clone(), &format!("{path}{mark}"), body, token)
        })?;
        serde_json::from_slice(&reply).map_err(|_| malformed("it is not the JSON that was expected"))
    }

    fn request(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        token: &str,
    ) -> reqwest::blocking::RequestBuilder {
        // Its drivers ask for plain JSON when they put a file.
        let is_put =
            body.and_then(|body| body["sqlText"].as_str()).is_some_and(|sql| sql.starts_with("PUT "));
        let is_plain = is_put || path.starts_with("/session/token");
        let mut request = self.http.request(method, format!("{}{path}", self.origin));
        request = request.header(ACCEPT, if is_plain { "application/json" } else { "application/snowflake" });
        if !token.is_empty() {
            request = request.header(AUTHORIZATION, format!("Snowflake Token=\"{token}\""));
        }
        body.into_iter().fold(request, |request, body| {
            request.header(CONTENT_TYPE, "application/json").body(body.to_string())
        })
    }

    /// A session's token lasts an hour, and is then traded for another.
    fn call_renewing(&self, path: &str, body: Option<&Value>, cancel: &Cancel) -> Result<Reply> {
        let token = self.tokens.lock().token.clone();
        let reply = self.call(path, body, &token, cancel)?;
        if !reply.has_code(&[code::TOKEN_EXPIRED]) {
            return Ok(reply);
        }
        let master = self.tokens.lock().master_token.clone().unwrap_or_default();
        let renewal = json!({ "oldSessionToken": token, "requestType": "RENEW" });
        let renewed = self.call(
            &format!("/session/token-request?requestId={}", new_id()),
            Some(&renewal),
            &master,
            cancel,
        )?;
        let Tokens { token, master_token } =
            renewed.into_data().map_err(|error| error.with_kind(ErrorKind::Connection))?;
        *self.tokens.lock() = Tokens { token: token.clone(), master_token: master_token.or(Some(master)) };
        self.call(path, body, &token, cancel)
    }

    /// Sends a request whose outcome changes nothing for us.
    fn notify(&self, path: &str, body: &Value) {
        let token = self.tokens.lock().token.clone();
        if let Err(cause) = self.request(Method::POST, path, Some(body), &token).timeout(HURRY).send() {
            tracing::debug!("Snowflake did not take {path}: {}", cause.without_url());
        }
    }
}

/// A session. Dropping it ends it, which rolls its transaction back.
pub struct Client {
    line: Arc<Line>,
    pub cancel: Cancel,
    pub id: Option<u64>,
    pub database: String,
    pub schema: String,
    statement_count: u64,
    _abort_on_cancel: CancelHook,
}

impl Client {
    pub fn log_in(settings: &Settings, cancel: &Cancel) -> Result<Self> {
        cancel.check()?;
        let line = Arc::new(Line {
            http: http::client(settings)?,
            origin: settings.origin.clone(),
            tokens: Mutex::new(Tokens { token: String::new(), master_token: None }),
            running: Mutex::default(),
        });
        let mut url =
            Url::parse(&settings.origin).map_err(|_| Error::usage("the account is not a valid host name"))?;
        url.query_pairs_mut().extend_pairs(&settings.context).append_pair("requestId", &new_id());
        let path = format!("/session/v1/login-request?{}", url.query().unwrap_or_default());
        let reply =
            line.call(&path, Some(&login::body(settings, cancel)?), "", cancel).and_then(Reply::into_data);
        let Welcome { tokens, session_id, session_info } = reply.map_err(|error| match error.kind() {
            ErrorKind::Server => {
                error.with_hint("check the account, the user, and the password, key or token")
            }
            _ => error,
        })?;
        *line.tokens.lock() = tokens;
        let hook = cancel.on_cancel({
            let line = Arc::clone(&line);
            move || {
                let running = line.running.lock().clone();
                if let Some(request) = running {
                    let id = new_id();
                    line.notify(
                        &format!("/queries/v1/abort-request?requestId={id}"),
                        &json!({ "requestId": request }),
                    );
                }
            }
        });
        let client = Self {
            line,
            cancel: cancel.clone(),
            id: session_id,
            database: session_info.database_name.unwrap_or_default(),
            schema: session_info.schema_name.unwrap_or_default(),
            statement_count: 0,
            _abort_on_cancel: hook,
        };
        if client.database.is_empty() || client.schema.is_empty() {
            return Err(Error::usage(
                "the URL's database or schema does not exist, or the role may not use it",
            )
            .with_hint("create it, or add role=NAME to the URL"));
        }
        Ok(client)
    }

    pub fn http(&self) -> &HttpClient {
        &self.line.http
    }

    pub fn run(&mut self, statement: &str) -> Result<Answer> {
        self.request(json!({ "sqlText": statement }))
    }

    /// Sends a statement, and waits for as long as it takes.
    pub fn request<T: DeserializeOwned>(&mut self, mut body: Value) -> Result<T> {
        self.statement_count += 1;
        body["sequenceId"] = self.statement_count.into();
        body["asyncExec"] = false.into();
        let id = new_id();
        *self.line.running.lock() = Some(id.clone());
        self.cancel.check()?;
        let mut reply =
            self.line.call_renewing(&format!("{STATEMENTS}?requestId={id}"), Some(&body), &self.cancel)?;
        while reply.has_code(&code::IN_PROGRESS) {
            // Anything but a path could send the token to another host.
            let path = reply.data["getResultUrl"].as_str().filter(|path| path.starts_with('/'));
            let path = path.ok_or_else(|| malformed("a running statement has no path"))?.to_owned();
            self.cancel.sleep(POLL_PAUSE)?;
            reply = self.line.call_renewing(&path, None, &self.cancel)?;
        }
        *self.line.running.lock() = None;
        reply.into_data().or_else(|error| self.cancel.check().and(Err(error)))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.line.notify("/session?delete=true", &json!({}));
    }
}

pub fn malformed(cause: impl Display) -> Error {
    Error::server(format!("Snowflake's reply cannot be read: {cause}"))
}

pub fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

pub fn unix_seconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
}
