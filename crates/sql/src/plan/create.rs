//! A load into a table that does not exist yet. The table appears with all its rows, or not at all.

use rowferry_core::{Column, Error, Mode, Result, Strategy};

use super::{OwnRows, OwnTable, Planner, run};
use crate::{Dialect, TableId};

impl<D: Dialect> Planner<'_, D> {
    pub(super) fn create(&mut self) -> Result<()> {
        let (dialect, request, id) = (self.dialect, self.request, &self.target.id);
        let features = dialect.features();
        self.plan.creates = true;
        self.check_names()?;
        if request.mode.merges() && request.mode != Mode::Mirror && request.key.is_empty() {
            return Err(Error::usage(format!(
                "the mode {} needs a primary key, and {id} would get none",
                request.mode.name()
            ))
            .with_hint("name the key's columns with --key, or create the table first"));
        }
        let types = dialect.created_types(&request.columns, &request.key)?;
        self.plan.columns = (request.columns.iter().zip(types))
            .map(|(source, created)| Column {
                nullable: source.nullable,
                ..Column::new(&source.name, created)
            })
            .collect();

        let can_use_twin = self.target.facts.rights.manage_tables;
        let wanted = self.wanted_strategy();
        self.set_strategy(if can_use_twin { wanted } else { wanted.min(Strategy::Rebuild) });
        let adds_key = features.adds_key_later && self.plan.strategy != Strategy::ThroughIndexes;
        let add_key = (adds_key && !request.key.is_empty())
            .then(|| run(format!("ALTER TABLE {} ADD PRIMARY KEY ({})", self.table, self.key_list())));

        if features.transactional_ddl && self.plan.strategy != Strategy::Parallel {
            self.steps.open.push(run(self.create_table(id, adds_key)));
            self.plan.starts_empty = true;
        } else if can_use_twin {
            let twin = OwnTable::Twin.id(id);
            self.commit_early(OwnRows::InTwin);
            if !self.plan.continues {
                self.steps.setup.push(run(self.create_table(&twin, adds_key)));
            }
            let rename = dialect.rename_table(&twin, id);
            if features.transactional_ddl {
                self.steps.rebuild.push(run(rename));
            } else {
                self.steps.publish = Some(rename);
            }
        } else {
            // The user may create a table but not rename or drop one, so a failure leaves it there, empty.
            self.steps.setup.push(run(self.create_table(id, false)));
        }
        self.steps.rebuild.extend(add_key);
        Ok(())
    }

    /// Refuses names that the engine would cut short, or could not store.
    fn check_names(&self) -> Result<()> {
        let most = self.dialect.features().max_name_length;
        let columns = self.request.columns.iter().map(|column| &column.name);
        for name in [&self.target.id.schema, &self.target.id.name].into_iter().chain(columns) {
            let problem = match self.dialect.name_length(name) {
                0 => "is empty".to_owned(),
                length if length > most => format!("is longer than the sink's limit of {most}"),
                _ if name.contains('\0') => "holds the character U+0000".to_owned(),
                _ => continue,
            };
            return Err(Error::usage(format!("the name {name:?} {problem}")).with_hint(
                "rename a table with --table SOURCE=SINK, and a column with --columns 'old AS new'",
            ));
        }
        Ok(())
    }

    fn create_table(&self, id: &TableId, adds_key_later: bool) -> String {
        let dialect = self.dialect;
        let define = |column: &Column| {
            let native = column.column_type.native.as_ref().map_or("", |native| &native.name);
            let not_null = if column.nullable {
                String::new()
            } else {
                dialect.not_null(&self.target.id.name, column, *id != self.target.id)
            };
            let parts = [&dialect.quote(&column.name), native, &not_null];
            parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
        };
        let mut lines: Vec<String> = self.plan.columns.iter().map(define).collect();
        if !adds_key_later && !self.plan.key.is_empty() {
            lines.push(format!("PRIMARY KEY ({})", self.key_list()));
        }
        let options = dialect.table_options(&self.plan.columns, &self.plan.key);
        format!("CREATE TABLE {} (\n  {}\n) {options}", dialect.table(id), lines.join(",\n  "))
            .trim_end()
            .to_owned()
    }
}
