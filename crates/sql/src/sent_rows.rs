use std::collections::VecDeque;

use rowferry_core::{Batch, LoadPlan, row_label};

/// The batches last sent to a server, so that its complaint about "row N" can name the row's key and value.
pub struct SentRows {
    batches: VecDeque<Batch>,
    /// The number of rows that came before the first batch kept.
    forgotten_rows: u64,
    byte_count: usize,
    most_bytes: usize,
}

impl SentRows {
    pub fn new(most_bytes: usize) -> Self {
        Self { batches: VecDeque::new(), forgotten_rows: 0, byte_count: 0, most_bytes }
    }

    pub fn push(&mut self, batch: Batch) {
        self.byte_count += batch.byte_count;
        self.batches.push_back(batch);
        while self.byte_count > self.most_bytes && self.batches.len() > 1 {
            self.forget_oldest();
        }
    }

    pub fn byte_count(&self) -> usize {
        self.byte_count
    }

    /// Lets go of the batches that lie wholly within the first `row_count` rows.
    pub fn forget_first(&mut self, row_count: u64) {
        while self
            .batches
            .front()
            .is_some_and(|oldest| self.forgotten_rows + oldest.row_count as u64 <= row_count)
        {
            self.forget_oldest();
        }
    }

    fn forget_oldest(&mut self) {
        if let Some(oldest) = self.batches.pop_front() {
            self.byte_count -= oldest.byte_count;
            self.forgotten_rows += oldest.row_count as u64;
        }
    }

    /// Names row `number`, counted from 1, and its value in the named column, if the row is still known.
    pub fn locate(&self, plan: &LoadPlan, number: u64, column_name: Option<&str>) -> Option<String> {
        let mut row = usize::try_from(number.checked_sub(self.forgotten_rows + 1)?).ok()?;
        let batch = self
            .batches
            .iter()
            .find(|batch| row.checked_sub(batch.row_count).map(|rest| row = rest).is_none())?;
        let cells = Some(batch.columns()).filter(|cells| !cells.is_empty())?;
        let shown = |position: usize| cells[position].get(row).display();
        let label = row_label(&plan.columns, &plan.key, shown);
        Some(match plan.columns.iter().position(|column| Some(column.name.as_str()) == column_name) {
            Some(position) => {
                let column = &plan.columns[position];
                format!("column {} ({}), {label}, value {}", column.name, column.column_type, shown(position))
            }
            None => label,
        })
    }
}
