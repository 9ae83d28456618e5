//! What drivers throw.

use rowferry_core::{Error, ErrorKind};

use crate::Settings;

const LONGEST_MESSAGE: usize = 600;
const WHERE_JARS_GO: &str = "get the database's JDBC driver, and name its jar in --classpath or CLASSPATH, \
    or put it in $REPLICADB_HOME/lib";

pub struct Failure {
    /// The SQLSTATE; empty if there is none.
    pub state: String,
    /// The vendor's own number for the error.
    pub number: i64,
    pub message: String,
    /// The row of a batch that is to blame.
    pub(crate) row: Option<u64>,
}

impl Failure {
    /// An error of the kind that the SQLSTATE's class means, with that state as its code.
    pub fn by_state(self) -> Error {
        let kind = match (&*self.state, self.state.get(..2).unwrap_or_default()) {
            ("57P01" | "57P02" | "90067", _) | (_, "08") => ErrorKind::Connection,
            (_, "40") => ErrorKind::Conflict,
            (_, "22" | "23") => ErrorKind::Data,
            _ => ErrorKind::Server,
        };
        Error::new(kind, self.message).with_code(self.state)
    }

    /// Explains the bridge's own states, and has the others classified once their secrets are gone.
    pub(crate) fn explain(self, settings: &Settings, secrets: &[String]) -> Error {
        let (scheme, class) = (settings.scheme(), settings.driver.as_deref().unwrap_or_default());
        let message = secrets.iter().fold(self.message, |message, secret| message.replace(secret, "…"));
        let message = message.split_whitespace().collect::<Vec<_>>().join(" ");
        let message = message[..message.floor_char_boundary(LONGEST_MESSAGE)].to_owned();
        match &*self.state {
            "no driver" => Error::usage(format!("no JDBC driver was found for {scheme} URLs{message}")).with_hint(format!(
                "{WHERE_JARS_GO}; an old one also needs its class in --source-driver, --sink-driver or the parameter driver"
            )),
            "no class" => Error::usage(format!("no jar holds the JDBC driver {class}")).with_hint(WHERE_JARS_GO),
            "wrong URL" => Error::usage(format!("the driver {class} does not take this {scheme} URL")),
            "no memory" => Error::usage("Java ran out of memory").with_hint(
                "have it fetch fewer rows at once with --batch-rows, or give it more, as with JAVA_TOOL_OPTIONS=-Xmx8g",
            ),
            _ => (settings.classify)(Self { message, ..self }),
        }
    }
}
