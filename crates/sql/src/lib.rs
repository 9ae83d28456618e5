//! Reading and loading SQL tables, written once over a dialect.
