//! ETMv4 and ETE packets, followed through code and analysed.
#![no_main]

use etm2parquet_fuzz::{prepare_trace, trace};
use etm2parquet_testkit::unit::Protocol::{Ete, Etm4};

libfuzzer_sys::fuzz_target!(init: prepare_trace(&[&[Etm4], &[Ete]]), |input: &[u8]| trace(input));
