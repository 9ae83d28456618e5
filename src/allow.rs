//! Reads `--allow`, which both command lines have.

use rowferry_core::convert::Loss;
use rowferry_core::{Allowance, AllowanceScope, Error, Name, Result, Spelling, split_list};

use crate::secrets::shown;

/// Reads `KIND[:COLUMN],…`.
pub fn parse(list: &str, unquoted: Spelling) -> Result<Vec<Allowance>> {
    split_list(list, ',').into_iter().map(|item| parse_one(item, unquoted)).collect()
}

fn parse_one(item: &str, unquoted: Spelling) -> Result<Allowance> {
    let (kind, scope) = match item.split_once(':') {
        Some((kind, column)) => (kind.trim(), AllowanceScope::Column(Name::parse(column, unquoted))),
        None => (item, AllowanceScope::Everywhere),
    };
    let loss = Loss::ALL.into_iter().find(|loss| loss.name().eq_ignore_ascii_case(kind));
    match (loss, &scope) {
        (Some(_), AllowanceScope::Column(column)) if column.text.is_empty() => {
            Err(Error::usage(format!("--allow {kind}: names no column after the colon")))
        }
        (Some(loss), _) => Ok(Allowance { loss, scope }),
        (None, _) => {
            Err(Error::usage(format!("--allow does not know \"{}\"", shown(item))).with_hint(format!(
                "write KIND or KIND:COLUMN, where KIND is one of {}",
                Loss::ALL.map(Loss::name).join(", ")
            )))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_applies_everywhere_or_to_one_column() {
        let column = |text, spelling| AllowanceScope::Column(Name::new(text, spelling));
        assert_eq!(
            parse("round, zero-dates:Born,pad:\"a,b:c\"", Spelling::AsWritten).unwrap(),
            [
                Allowance { loss: Loss::Round, scope: AllowanceScope::Everywhere },
                Allowance { loss: Loss::ZeroDates, scope: column("Born", Spelling::AsWritten) },
                Allowance { loss: Loss::Pad, scope: column("a,b:c", Spelling::Exact) },
            ]
        );
        for wrong in ["", "rounding", "round:", "round,,pad"] {
            assert!(parse(wrong, Spelling::AsWritten).is_err(), "{wrong}");
        }
    }
}
