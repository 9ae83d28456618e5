//! Spelling: what the driver says about its database, and what the product adds.

use std::sync::Arc;

use rowferry_core::convert::{Loss, Refusal};
use rowferry_core::design::NameLimit;
use rowferry_core::{Case, Column, ColumnType, Error, Kind, LoadRequest, Mode, Result, Sending, short_hash};
use rowferry_jvm::as_fine_text;
use rowferry_sql::{Constant, Ddl, Dialect, Features, Layout, Role, Style, TableId};

use crate::created::Offer;
use crate::products::{self, Facts, Product, Trust};
use crate::session::Jdbc;
use crate::types::{fine_time, refusing};

/// `TRANSACTION_NONE`, which a user of Db2 for i asks for to write tables that have no journal.
const NO_ISOLATION: &str = "0";

/// Longer literals are refused by some databases.
const LONGEST_DEFAULT: usize = 254;

/// What JDBC calls the part of a name that comes before the table's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Qualifier {
    Schema,
    Catalog,
    Nothing,
}

#[derive(Clone)]
pub struct JdbcDialect {
    pub product: &'static dyn Product,
    pub trust: Trust,
    pub qualifier: Qualifier,
    pub has_transactions: bool,
    pub offers: Arc<[Offer]>,
    quote: char,
    default_case: Option<Case>,
    longest_name: usize,
}

impl JdbcDialect {
    pub fn standard() -> Self {
        Self {
            product: &products::Unknown,
            trust: Trust::Unknown,
            qualifier: Qualifier::Schema,
            has_transactions: true,
            offers: Arc::new([]),
            quote: '"',
            default_case: None,
            longest_name: 128,
        }
    }

    pub fn learn(session: &mut Jdbc, role: Role) -> Result<Self> {
        let name = session.fact("getDatabaseProductName")?.unwrap_or_default();
        let version = session.fact("getDatabaseProductVersion")?.unwrap_or_default();
        tracing::debug!("connected to {name} {version} through JDBC");
        let (product, standard) = (
            products::named(&session.settings.scheme().to_ascii_lowercase(), &name, &version),
            Self::standard(),
        );
        let quote = session.fact("getIdentifierQuoteString")?.and_then(|quote| quote.trim().chars().next());
        let longest_name = session.fact("getMaxTableNameLength")?.and_then(|length| length.parse().ok());
        Ok(Self {
            product,
            trust: product.prepare(session)?,
            qualifier: match () {
                _ if session.is_so("supportsSchemasInDataManipulation")? => Qualifier::Schema,
                _ if session.is_so("supportsCatalogsInDataManipulation")? => Qualifier::Catalog,
                _ => Qualifier::Nothing,
            },
            has_transactions: product.facts().has_transactions
                && session.is_so("supportsTransactions")?
                && session.fact("getTransactionIsolation")?.as_deref() != Some(NO_ISOLATION),
            offers: if role == Role::Sink { product.offers(session)?.into() } else { standard.offers },
            quote: quote.unwrap_or(standard.quote),
            default_case: match () {
                _ if session.is_so("storesUpperCaseIdentifiers")? => Some(Case::Upper),
                _ if session.is_so("storesLowerCaseIdentifiers")? => Some(Case::Lower),
                _ => None,
            },
            longest_name: longest_name.filter(|&length| length >= 30).unwrap_or(standard.longest_name),
        })
    }
}

impl Dialect for JdbcDialect {
    fn features(&self) -> Features {
        let facts = self.product.facts();
        Features {
            engine: facts.engine,
            default_case: self.default_case,
            has_schemas: self.qualifier == Qualifier::Schema,
            name_limit: NameLimit { most: self.longest_name, counts_characters: false },
            transactional_ddl: facts.transactional_ddl,
            adds_key_later: facts.parallel_writers,
            parallel_writers: facts.parallel_writers,
        }
    }

    fn check_request(&self, request: &LoadRequest<'_>) -> Result<()> {
        let refuse = |what: &str, hint| {
            Err(Error::usage(format!("{what} is not available for this database through JDBC"))
                .with_hint(hint))
        };
        match request.mode {
            _ if matches!(request.sending, Sending::Nothing) => Ok(()),
            mode if self.trust == Trust::Unknown && (mode.merges() || mode == Mode::Mirror) => refuse(
                &format!("the mode {}", mode.name()),
                "use the mode complete, complete-atomic or append",
            ),
            _ if request.skips_rows && self.trust != Trust::Exact => {
                refuse("--on-error skip-row", "find the values that do not fit with --dry-run --check-values")
            }
            _ if request.recreates && !self.product.facts().transactional_ddl => {
                refuse("recreating a table", "drop the sink table yourself")
            }
            _ => Ok(()),
        }
    }

    fn created_types(&self, columns: &[Column], key: &[usize]) -> Result<Vec<ColumnType>> {
        let created = |(position, column)| self.created_type(column, key.contains(&position));
        columns.iter().enumerate().map(created).collect()
    }

    fn delivered_type(&self, source: &ColumnType, sink: &ColumnType) -> ColumnType {
        if let (Some((kind, _)), Some((_, digits))) = (fine_time(source), fine_time(sink))
            && kind == sink.kind
            && self.trust == Trust::Exact
        {
            return as_fine_text(sink, digits);
        }
        let mut delivered = sink.clone();
        if sink.kind == Kind::Other && sink.limits.guard.is_none() && self.product.may_round(source, sink) {
            let refusal = Refusal::unless(Loss::Round, "could be rounded unseen, as the database parses it");
            delivered.limits.guard = Some(refusing(refusal));
        }
        delivered
    }

    fn differs(&self, left: &str, right: &str, column: &Column) -> String {
        self.product.differs(left, right, column)
    }

    fn is_duplicate(&self, error: &Error) -> bool {
        error.code() == Some("23505")
    }

    fn analyze(&self, table: &TableId) -> String {
        self.product.facts().analyze.map(|start| format!("{start} {}", self.table(table))).unwrap_or_default()
    }

    fn quote(&self, name: &str) -> String {
        let quote = self.quote;
        format!("{quote}{}{quote}", name.replace(quote, &format!("{quote}{quote}")))
    }

    fn table(&self, id: &TableId) -> String {
        match &*id.schema {
            "" => self.quote(&id.name),
            schema => format!("{}.{}", self.quote(schema), self.quote(&id.name)),
        }
    }

    fn without_table(&self) -> &'static str {
        self.product.facts().without_table
    }

    fn table_options(&self, columns: &[Column], key: &[usize]) -> String {
        let lacks_key = key.is_empty() && !columns.is_empty();
        if lacks_key { self.product.facts().without_key.trim_start() } else { "" }.to_owned()
    }

    fn rename_table(&self, from: &TableId, to: &TableId) -> String {
        let standard = || format!("ALTER TABLE {} RENAME TO {}", self.table(from), self.quote(&to.name));
        self.product.rename_table(self, from, to).unwrap_or_else(standard)
    }

    fn commits_in_load_mode(&self) -> bool {
        self.product.facts().has_fast_load
    }

    fn create_staging(&self, staging: &str, like: &str, columns: &[Column], temporary: bool) -> String {
        let columns = self.list(columns.iter().map(|column| column.name.as_str()));
        let kind = if temporary { "TEMPORARY TABLE" } else { "TABLE" };
        let Facts { without_rows, without_key, .. } = self.product.facts();
        format!("CREATE {kind} {staging} AS (SELECT {columns} FROM {like}{without_rows}{without_key}")
    }

    fn moves_counters_in_transactions(&self) -> bool {
        false
    }

    fn index_staging(&self, staging: &str, key: &[&Column]) -> Option<String> {
        let name = self.quote(&format!("_rowferry_key_{}", short_hash([staging])));
        let key = self.list(key.iter().map(|column| column.name.as_str()));
        (!self.product.facts().joins_by_hash).then(|| format!("CREATE INDEX {name} ON {staging} ({key})"))
    }

    fn prepare_merge(&self, staging: &str, _key: &[&Column]) -> Vec<String> {
        let facts = self.product.facts();
        facts
            .analyze
            .filter(|_| facts.joins_by_hash)
            .map(|start| format!("{start} {staging}"))
            .into_iter()
            .collect()
    }

    fn update_from(
        &self,
        table: &str,
        staging: &str,
        assignments: &[(String, String)],
        join: &str,
        filter: &str,
    ) -> String {
        let assignments: Vec<String> =
            assignments.iter().map(|(column, value)| format!("{column} = {value}")).collect();
        self.product.update_from(table, staging, &assignments.join(", "), join, filter)
    }

    fn long_text(&self) -> &'static str {
        self.product.facts().long_text
    }

    fn has_upsert(&self) -> bool {
        false
    }

    fn insert_into(&self, table: &str, columns: &str) -> String {
        format!("INSERT INTO {table} ({columns}){}", self.product.facts().after_insert)
    }
}

/// A created table gets its columns and its primary key, and in some products its indexes, comments and plain
/// defaults. All else is reported as left out.
impl Ddl for JdbcDialect {
    fn style(&self) -> Style {
        Style {
            flavour: "no source's",
            layout: if self.product.facts().takes_indexes { Layout::Separate } else { Layout::Fixed },
            is_untyped: false,
            has_shared_check_names: true,
            // The driver may be that of MySQL or of SQLite.
            reserves_index_name: |name| name.eq_ignore_ascii_case("primary") || name.starts_with("sqlite_"),
        }
    }

    fn takes_constraints(&self) -> bool {
        false
    }

    fn can_refer(&self, _: &ColumnType, _: &ColumnType) -> bool {
        true
    }

    fn index_prefixes(&self, types: &[&ColumnType]) -> Option<Vec<Option<u32>>> {
        self.product.facts().takes_indexes.then(|| vec![None; types.len()])
    }

    /// One that is refused would cost the table, so only the databases that are known well get any.
    fn default_value(&self, constant: Constant, column: &ColumnType) -> Option<String> {
        let is_number = |text: &&str| text.parse::<f64>().is_ok_and(f64::is_finite);
        match (constant, &column.kind) {
            _ if self.trust != Trust::Exact => None,
            (Constant::Today, _) => Some("CURRENT_DATE".to_owned()),
            (Constant::Now, _) => Some("CURRENT_TIMESTAMP".to_owned()),
            (Constant::Literal(literal), Kind::Decimal { .. } | Kind::Numeric) => {
                Some(literal.trim_matches('\'')).filter(is_number).map(str::to_owned)
            }
            (Constant::Literal(literal), Kind::Bool | Kind::Int { .. } | Kind::Date | Kind::Text { .. }) => {
                Some(literal).filter(|literal| literal.len() <= LONGEST_DEFAULT)
            }
            _ => None,
        }
    }

    fn puts_not_null_last(&self) -> bool {
        true
    }
}
