//! The user's privileges, read from SHOW GRANTS, which includes those of the active roles.

use rowferry_core::{Name, Spelling, split_list};

pub struct Grants(Vec<Grant>);

struct Grant {
    /// As written, with any list of columns.
    privileges: Vec<String>,
    /// `None` stands for all. With no table, the database is a LIKE pattern.
    database: Option<String>,
    table: Option<String>,
    /// MySQL can take a global privilege back for one database.
    is_revoked: bool,
}

impl Grants {
    pub fn parse(lines: &[String]) -> Self {
        Self(lines.iter().filter_map(|line| Grant::parse(line)).collect())
    }

    /// Whether the privilege holds for the table or, with none, for every table of the database. One over some
    /// columns counts for the table: the statement will tell.
    pub fn allow(&self, privilege: &str, database: &str, table: Option<&str>) -> bool {
        self.include(|held| held.split(" (").next() == Some(privilege), database, table)
    }

    /// The catalog shows a column to a user who has one of these privileges on it.
    pub fn show_all_columns(&self, database: &str, table: &str) -> bool {
        self.include(|held| ["INSERT", "UPDATE", "REFERENCES"].contains(&held), database, Some(table))
    }

    fn include(&self, is_wanted: impl Fn(&str) -> bool, database: &str, table: Option<&str>) -> bool {
        let applying = || self.0.iter().filter(|grant| grant.applies(&is_wanted, database, table));
        let is_revoked = applying().any(|grant| grant.is_revoked);
        applying().any(|grant| !(grant.is_revoked || is_revoked && grant.database.is_none()))
    }
}

impl Grant {
    fn parse(line: &str) -> Option<Self> {
        let words = split_list(line, ' ');
        let on = words.iter().position(|word| *word == "ON")?;
        let [database, table] = split_list(words.get(on + 1)?, '.')[..] else { return None };
        let name = |written: &str| (written != "*").then(|| Name::parse(written, Spelling::Exact).text);
        Some(Self {
            privileges: split_list(&words.get(1..on)?.join(" "), ',')
                .into_iter()
                .map(str::to_owned)
                .collect(),
            database: name(database),
            table: name(table),
            is_revoked: words[0] == "REVOKE",
        })
    }

    fn applies(&self, is_wanted: impl Fn(&str) -> bool, database: &str, table: Option<&str>) -> bool {
        let is_in_scope = match (&self.database, &self.table) {
            (None, _) => true,
            (Some(pattern), None) => is_like(database, pattern),
            (Some(own_database), Some(own_table)) => {
                own_database == database && Some(own_table.as_str()) == table
            }
        };
        is_in_scope && self.privileges.iter().any(|held| is_wanted(held) || held == "ALL PRIVILEGES")
    }
}

fn is_like(name: &str, pattern: &str) -> bool {
    let name: Vec<char> = name.chars().collect();
    // Whether the pattern so far matches the name's first 0, 1, 2… characters.
    let mut matches: Vec<bool> = (0..=name.len()).map(|length| length == 0).collect();
    let mut symbols = pattern.chars();
    while let Some(symbol) = symbols.next() {
        let wanted = if symbol == '\\' { symbols.next().unwrap_or(symbol) } else { symbol };
        let before = matches.clone();
        matches[0] &= symbol == '%';
        for (position, &character) in name.iter().enumerate() {
            matches[position + 1] = match symbol {
                '%' => matches[position] || before[position + 1],
                _ => before[position] && (symbol == '_' || character == wanted),
            };
        }
    }
    matches[name.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_level_and_pattern_counts() {
        let grants = Grants::parse(
            &[
                "GRANT SELECT, CREATE TEMPORARY TABLES ON *.* TO `ann`@`%`",
                "REVOKE SELECT ON `secret`.* FROM `ann`@`%`",
                r"GRANT ALL PRIVILEGES ON `dev\_%`.* TO `ann`@`%`",
                "GRANT INSERT (`a ON b`, `c`), DELETE ON `shop`.`my.orders` TO `ann`@`%`",
                "GRANT `admins`@`%` TO `ann`@`%`",
            ]
            .map(String::from),
        );
        assert!(grants.allow("SELECT", "shop", None) && !grants.allow("SELECT", "secret", Some("t")));
        assert!(grants.allow("DROP", "dev_1", None) && !grants.allow("DROP", "devx1", None));
        assert!(["INSERT", "DELETE"].iter().all(|right| grants.allow(right, "shop", Some("my.orders"))));
        assert!(!grants.allow("DELETE", "shop", None) && !grants.allow("CREATE", "shop", None));
    }
}
