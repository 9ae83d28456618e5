//! Test servers and the conformance suite that every connector passes.
