//! The statement that reads one table or query.

use crate::Table;

#[derive(Default)]
pub(super) struct Select {
    pub query: String,
    pub table: Option<Table>,
    /// Present if a further condition would only pick rows.
    pub open_ended: Option<OpenEnded>,
    /// Whether ranges of rows can be read by themselves.
    pub is_sliceable: bool,
}

#[derive(Clone)]
pub(super) struct OpenEnded {
    /// Up to the table's name.
    pub head: String,
    /// Each one safe to join with AND.
    pub conditions: Vec<String>,
    /// Whether a watermark's index may serve better than the one that slices follow.
    pub is_narrowed: bool,
}

impl OpenEnded {
    /// A line break follows the user's filter, in case it ends in a comment.
    pub fn new(head: String, filter: Option<&str>) -> Self {
        Self {
            head,
            conditions: filter.iter().map(|filter| format!("({filter}\n)")).collect(),
            is_narrowed: false,
        }
    }

    pub fn whole(&self) -> String {
        match &self.conditions[..] {
            [] => self.head.clone(),
            conditions => format!("{} WHERE {}", self.head, conditions.join(" AND ")),
        }
    }

    /// The statement up to where a further condition goes.
    pub fn start(&self, hint: Option<&str>) -> String {
        let hint = hint.filter(|_| !self.is_narrowed).map(|hint| format!(" {hint}")).unwrap_or_default();
        let conditions: String =
            self.conditions.iter().map(|condition| format!("{condition} AND ")).collect();
        format!("{}{hint} WHERE {conditions}", self.head)
    }
}
