use crate::Rows;

/// Reads JSON Lines. Numbers, nested values and all values of the `documents` keep their text.
pub fn read(path: &str, documents: &[String]) -> Rows {
    super::read_with_python(include_str!("read_jsonl.py"), path, documents)
}
