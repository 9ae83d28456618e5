//! A table as one file, object or stream.

use rowferry_core::{Batches, Cancel, Endpoint, Error, Found, LoadPlan, LoadRequest, Mode, Result, Standing};

use super::{Encoder, Hold, Target, check_request, unless_denied};
use crate::bytes::{Location, Output, Trace};

pub struct Single {
    output: Output,
    encoder: Encoder,
    exists: bool,
    appends: bool,
    /// Why what is there cannot be seen.
    denial: Option<Error>,
}

impl Single {
    pub fn new(endpoint: &Endpoint, location: Location, cancel: &Cancel) -> Result<Self> {
        let (encoder, output) = (Encoder::new(endpoint, &location)?, Output::new(location, cancel)?);
        Ok(Self { output, encoder, exists: false, appends: false, denial: None })
    }
}

impl Target for Single {
    fn lasts(&self) -> bool {
        self.output.lasts()
    }

    fn inspect(&mut self, hold: Hold) -> Result<Found> {
        let output = &mut self.output;
        let is_remote = matches!(output.location, Location::Object(_));
        // Locking also cuts off what a killed run had begun to append.
        if !is_remote && (hold == Hold::Throughout || hold == Hold::Briefly && output.inspect()?.is_some()) {
            output.lock()?;
        }
        let table = unless_denied(output.inspect())?;
        if table.is_ok() && (is_remote || hold == Hold::Briefly) {
            output.let_go()?;
        }
        let table = table.map_err(|denial| self.denial = Some(denial)).unwrap_or_default();
        self.exists = table.is_some();
        Ok(Found { table, ..self.encoder.found() })
    }

    fn plan(&mut self, request: &LoadRequest<'_>) -> Result<LoadPlan> {
        let label = self.output.location.to_string();
        check_request(request, &label)?;
        if let Some(denial) = self.denial.clone().filter(|_| !request.mode.replaces()) {
            return Err(denial.with_hint("keys that may only write can replace it, with --mode complete"));
        }
        if let Standing::Finished { created } = request.standing {
            return Ok(LoadPlan { creates: created, ..self.encoder.table.plan(request, label, None)? });
        }
        let old = if request.mode == Mode::Append { self.output.old_content()? } else { None };
        let plan = self.encoder.table.plan(request, label, old.as_ref())?;
        self.appends = !plan.starts_empty;
        Ok(LoadPlan { creates: !self.exists, ..plan })
    }

    fn start(&mut self) -> Result<()> {
        self.output.start(self.appends)
    }

    fn write(&mut self, plan: &LoadPlan, batches: Batches<'_>) -> Result<u64> {
        let row_count = self.encoder.table.write(plan, batches, &mut self.output)?;
        self.output.seal().map(|()| row_count)
    }

    fn trace(&self) -> Result<Option<Trace>> {
        self.output.trace().map(Some)
    }

    fn publish(&mut self) -> Result<()> {
        self.output.publish()
    }

    fn discard(&mut self) {
        self.output.discard();
    }
}
