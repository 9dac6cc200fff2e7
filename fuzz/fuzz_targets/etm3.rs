//! ETMv3 packets, followed through code and analysed.
#![no_main]

use etm2parquet_fuzz::{prepare_trace, trace};
use etm2parquet_testkit::unit::Protocol::Etm3;

libfuzzer_sys::fuzz_target!(init: prepare_trace(&[&[Etm3]]), |input: &[u8]| trace(input));
