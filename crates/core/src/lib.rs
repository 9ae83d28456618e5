//! The types, values, conversions and traits that every part of Rowferry shares.
