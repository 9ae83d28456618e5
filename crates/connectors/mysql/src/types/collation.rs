//! Character sets, and the collations that one server has and another lacks.

use crate::server::Server;

#[derive(Clone, Copy)]
pub struct Charset<'a>(pub &'a str);

impl<'a> Charset<'a> {
    pub fn of(collation: &'a str) -> Self {
        Self(collation.split('_').next().unwrap_or(collation))
    }

    /// Whether it stores UTF-8 as it is, and refuses what it cannot hold.
    pub fn is_utf8(self) -> bool {
        self.0.starts_with("utf8")
    }

    /// Whether the other has all of its characters, and more.
    pub fn is_part_of(self, other: Self) -> bool {
        let rank = |charset: Self| match charset.0 {
            "utf8mb4" | "utf16" | "utf16le" | "utf32" => 2,
            "utf8" | "utf8mb3" | "ucs2" => 1,
            _ => 0,
        };
        self.0 != "binary" && rank(self) < rank(other)
    }

    /// Whether every string of it has a spelling in Unicode. MySQL's latin1 gives all 256 bytes a character.
    pub fn always_converts(self) -> bool {
        self.0.starts_with("utf") || matches!(self.0, "latin1" | "ucs2" | "binary")
    }
}

/// The name that newer servers have, which says which UTF-8 is meant. Older ones take it too.
pub fn spelt_out(collation: &str) -> String {
    collation.replacen("utf8_", "utf8mb3_", 1)
}

/// Tells apart any two strings that differ, if only by trailing spaces. MySQL before 8.0.17 ignores those.
pub fn exact(server: &Server) -> &'static str {
    match server {
        _ if server.is_mariadb => "utf8mb4_nopad_bin",
        _ if exists("utf8mb4_0900_bin", server) => "utf8mb4_0900_bin",
        _ => "utf8mb4_bin",
    }
}

/// The collation itself if the server has it, otherwise the nearest. For a key that is never one which could
/// call two of its values equal.
pub fn nearest(collation: &str, is_key: bool, server: &Server) -> String {
    if exists(collation, server) {
        return spelt_out(collation);
    }
    let strength = ["ai_ci", "as_ci", "as_cs"].into_iter().find(|strength| collation.ends_with(strength));
    match strength {
        _ if is_key || !collation.ends_with("_ci") && strength.is_none() => exact(server).to_owned(),
        Some(strength) if server.is_mariadb_from([10, 10, 0]) => format!("utf8mb4_uca1400_nopad_{strength}"),
        Some(strength) if server.is_mysql_from([8, 0, 0]) => format!("utf8mb4_0900_{strength}"),
        Some("as_cs") => exact(server).to_owned(),
        _ if exists("utf8mb4_unicode_520_ci", server) => "utf8mb4_unicode_520_ci".to_owned(),
        _ => "utf8mb4_general_ci".to_owned(),
    }
}

fn exists(collation: &str, server: &Server) -> bool {
    let has = |part: &str| collation.contains(part);
    if let Some(is_listed) = server.has_collation(collation) {
        is_listed
    } else if has("_0900_") {
        let first_release = if has("_bin") { [8, 0, 17] } else { [8, 0, 0] };
        server.is_mysql_from(first_release) || server.is_mariadb_from([11, 8, 0])
    } else if has("_uca1400_") {
        server.is_mariadb_from([10, 10, 0])
    } else if has("_general1400_") {
        server.is_mariadb_from([11, 5, 0])
    } else if has("_nopad_") || has("_thai_520_") || has("_myanmar_") || has("_mysql561_") {
        server.is_mariadb
    } else {
        !(has("gb18030") && server.is_mariadb)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_collation_gets_its_nearest_and_a_key_an_exact_one() {
        let (mariadb, mysql, old) =
            (Server::mariadb([10, 11, 0]), Server::mysql([8, 4, 0]), Server::mysql([5, 7, 44]));
        assert_eq!(nearest("latin1_swedish_ci", true, &mysql), "latin1_swedish_ci");
        assert_eq!(nearest("utf8mb4_0900_ai_ci", false, &mariadb), "utf8mb4_uca1400_nopad_ai_ci");
        assert_eq!(nearest("utf8mb4_0900_ai_ci", true, &mariadb), "utf8mb4_nopad_bin");
        assert_eq!(nearest("utf8mb4_0900_ai_ci", false, &old), "utf8mb4_unicode_520_ci");
        assert_eq!(nearest("utf8mb4_uca1400_as_cs", false, &mysql), "utf8mb4_0900_as_cs");
        assert_eq!(nearest("latin1_nopad_bin", false, &mysql), "utf8mb4_0900_bin");
    }
}
