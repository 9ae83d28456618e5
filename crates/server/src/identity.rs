//! Who is calling, what proves it, and what the caller may do.

use std::time::Duration;

use argon2::password_hash::phc::PasswordHash;
use argon2::{Algorithm, Argon2, Params, PasswordHasher, PasswordVerifier, Version};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use rowferry_core::{Error, Result};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::clock::{MINUTE, Moment};
use crate::store::{Db, Filter, args, record, word};

pub const SESSION_IDLE_TIME: Duration = Duration::from_secs(30 * 60);
/// One of OWASP's settings, and large enough that the allocator gives the memory back at once.
const HASH_KIB: u32 = 46 << 10;
/// Bounds the memory that logins take.
static HASHING: Mutex<()> = Mutex::new(());

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Role {
    Admin,
    Operator,
    Viewer,
}
word!(Role);

/// The numbers are stored.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Permission {
    View = 1,
    Use = 2,
    Edit = 4,
    Execute = 8,
    Cancel = 16,
}

impl Permission {
    pub const OF_JOBS: &[Self] = &[Self::View, Self::Edit, Self::Execute, Self::Cancel];
    pub const OF_DATASOURCES: &[Self] = &[Self::View, Self::Use, Self::Edit];

    pub fn bits(all: &[Self]) -> i64 {
        all.iter().fold(0, |bits, &permission| bits | permission as i64)
    }

    pub fn is_in(self, bits: i64) -> bool {
        bits & self as i64 != 0
    }
}

#[derive(Clone, Serialize, ToSchema)]
pub struct Identity {
    pub id: String,
    pub username: String,
    pub role: Role,
}
record!(Identity { id: "u.id", username: "u.username", role: "u.role" });

impl Identity {
    pub fn is_admin(&self) -> bool {
        self.role == Role::Admin
    }

    /// The caller's permissions on a job or a datasource.
    pub fn permissions(&self, db: &Db<'_>, resource: &str) -> Result<i64> {
        if self.is_admin() {
            return Ok(!0);
        }
        let sql = "SELECT permissions FROM grants WHERE user_id = ? AND resource_id = ?";
        Ok(db.first(sql, args![&self.id, resource])?.unwrap_or(0))
    }

    /// The rows whose `column` names something on which the caller has one of these permissions.
    pub fn granted(&self, column: &str, any: &[Permission]) -> Filter {
        let condition = format!(
            "{column} IN (SELECT resource_id FROM grants WHERE user_id = ? AND (permissions & ?) <> 0)"
        );
        match self.is_admin() {
            true => Filter::all(),
            false => Filter::all().and(&condition, args![&self.id, Permission::bits(any)]),
        }
    }

    pub fn viewing(&self, column: &str) -> Filter {
        self.granted(column, &[Permission::View])
    }

    /// The owner of a session or of an API token. Using a session prolongs it.
    pub fn holding(db: &Db<'_>, secret: &str, is_session: bool) -> Result<Option<Self>> {
        let (now, digest) = (Moment::now(), digest(secret));
        let sql = format!(
            "SELECT {}, c.used_at FROM credentials c JOIN users u ON u.id = c.user_id WHERE c.digest = ? \
             AND c.name IS {} AND u.enabled = 1 AND (c.expires_at IS NULL OR c.expires_at > ?)",
            Self::COLUMNS,
            if is_session { "NULL" } else { "NOT NULL" }
        );
        let found: Option<(Self, Option<Moment>)> = db.first(&sql, args![&digest, now])?;
        let Some((identity, used_at)) = found else { return Ok(None) };
        if used_at.is_none_or(|at| at.plus(MINUTE) < now) {
            let sql =
                "UPDATE credentials SET used_at = ?, expires_at = coalesce(?, expires_at) WHERE digest = ?";
            let expires_at = is_session.then(|| now.plus(SESSION_IDLE_TIME));
            db.transaction(|| db.run(sql, args![now, expires_at, digest]))?;
        }
        Ok(Some(identity))
    }

    /// Makes a session or, with a name, an API token. Returns its id and its secret, of which only a digest is kept.
    pub fn issue(&self, db: &Db<'_>, name: Option<&str>, life: Option<Duration>) -> Result<(String, String)> {
        let (id, secret, now) = (crate::new_id(), new_secret()?, Moment::now());
        let (expires_at, used_at) = (life.map(|life| now.plus(life)), name.is_none().then_some(now));
        db.run(
            "INSERT INTO credentials (id, digest, user_id, name, created_at, expires_at, used_at) \
             VALUES (?, ?, ?, ?, ?, ?, ?)",
            args![&id, digest(&secret), &self.id, name, now, expires_at, used_at],
        )?;
        Ok((id, secret))
    }
}

pub fn new_secret() -> Result<String> {
    Ok(format!("rf_{}", URL_SAFE_NO_PAD.encode(rowferry_net::random::<32>()?)))
}

/// Comparing digests takes a time that says nothing about the secrets.
pub fn digest(secret: &str) -> String {
    URL_SAFE_NO_PAD.encode(openssl::sha::sha256(secret.as_bytes()))
}

pub fn hash_password(password: &str) -> Result<String> {
    if !(8..=256).contains(&password.chars().count()) {
        return Err(Error::usage("a password must have 8 to 256 characters"));
    }
    let failed = |cause: String| Error::data(format!("cannot hash a password: {cause}"));
    let params = Params::new(HASH_KIB, 1, 1, None).map_err(|cause| failed(cause.to_string()))?;
    let _turn = HASHING.lock();
    let hash = Argon2::new(Algorithm::Argon2id, Version::V0x13, params).hash_password(password.as_bytes());
    hash.map(|hash| hash.to_string()).map_err(|cause| failed(cause.to_string()))
}

/// Takes as long for an unknown user, who has no hash.
pub fn is_password(password: &str, hash: Option<&str>) -> bool {
    let Some(hash) = hash.and_then(|hash| PasswordHash::new(hash).ok()) else {
        drop(hash_password("no one's password"));
        return false;
    };
    let _turn = HASHING.lock();
    Argon2::default().verify_password(password.as_bytes(), &hash).is_ok()
}
