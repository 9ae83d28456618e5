//! What an object store does for us.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use rowferry_core::{Error, Result};

/// What is asked for first, since many readers want only a sample.
pub const HEAD_BYTES: u64 = 256 << 10;

/// A request that is on its way. Calling it waits for the answer, and dropping it gives the request up.
pub type Pending<T> = Box<dyn FnOnce() -> Result<T> + Send>;

/// Each error names the object, and has the store's own code.
pub trait Bucket: Send + Sync {
    /// As messages show it.
    fn url(&self) -> &str;

    /// Tells it from the buckets of the same name in other stores.
    fn identity(&self) -> &str;

    fn stat(&self, key: &str) -> Result<Option<Stat>>;

    /// The names in a folder, whose key is empty or has no slash at its end. A folder among them has no `Stat`.
    fn list(&self, folder: &str, extent: Extent) -> Result<Vec<(String, Option<Stat>)>>;

    /// Exactly these bytes of this very version of the object, or an error.
    fn get(&self, key: &str, stat: &Stat, range: Range<u64>) -> Pending<Vec<u8>>;

    fn put(&self, key: &str, content: Vec<u8>) -> Pending<()>;

    fn upload(&self, key: &str) -> Result<Box<dyn Upload>>;

    /// Publishes an upload that was [handed over](Upload::hand_over). False if the store knows it no more.
    fn redeem(&self, key: &str, ticket: &str) -> Result<bool>;

    fn remove(&self, key: &str) -> Pending<()>;
}

/// How much of a folder is listed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    All,
    /// Enough to tell whether it is empty.
    Glance,
}

/// An object on its way, which nobody sees before it is published. Dropping it takes back what was sent.
pub trait Upload: Send {
    /// What [`Stat::mark`] will be.
    fn mark(&self) -> &str;

    fn write(&mut self, bytes: &[u8]) -> Result<()>;

    /// Sends all that it holds in memory. Nothing more may be written.
    fn park(&mut self) -> Result<()>;

    fn publish(self: Box<Self>) -> Result<()>;

    /// Leaves a parked upload open, and returns what it takes to publish it.
    fn hand_over(self: Box<Self>) -> String;
}

#[derive(Clone, Debug)]
pub struct Stat {
    pub byte_count: u64,
    /// Changes with the content.
    pub version: Option<String>,
    /// Tells which of our uploads made it. A listing does not show it.
    pub mark: Option<String>,
}

/// An object, or the folder of those whose keys start with this one and a slash.
#[derive(Clone)]
pub struct Object {
    pub bucket: Arc<dyn Bucket>,
    pub key: String,
    /// As it was listed.
    pub stat: Option<Stat>,
}

/// The code with which a store says that the keys are good, but lack a right.
pub const ACCESS_DENIED: &str = "AccessDenied";

pub fn is_denied(error: &Error) -> bool {
    error.code() == Some(ACCESS_DENIED)
}

impl Object {
    pub fn at(&self, key: impl Into<String>) -> Self {
        Self { bucket: Arc::clone(&self.bucket), key: key.into(), stat: None }
    }

    pub fn join(&self, name: &str) -> Self {
        self.at(if self.key.is_empty() { name.to_owned() } else { format!("{}/{name}", self.key) })
    }

    pub fn identity(&self) -> String {
        format!("{}/{}", self.bucket.identity(), self.key)
    }
}

impl fmt::Display for Object {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.bucket.url(), self.key)
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}
