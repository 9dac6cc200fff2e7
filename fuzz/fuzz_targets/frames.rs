//! Frames from several CPUs that share a sink.
#![no_main]

use etm2parquet_fuzz::{prepare_trace, trace};
use etm2parquet_testkit::unit::Protocol::{Etm3, Etm4, Ptm};

libfuzzer_sys::fuzz_target!(init: prepare_trace(&[&[Etm4; 3], &[Etm3, Ptm]]), |input: &[u8]| trace(input));
