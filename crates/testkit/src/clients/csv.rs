use crate::Rows;

/// Reads a comma-separated file that has a header.
pub fn read(path: &str) -> Rows {
    super::read_with_python(include_str!("read_csv.py"), path, &[])
}
