//! The file connector: CSV files and pipes.
