//! The files of a trace snapshot, indexed and then dumped.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| etm2parquet::fuzzing::snapshot(input));
