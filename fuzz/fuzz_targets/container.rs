//! A whole perf.data, indexed and then converted.
#![no_main]

use etm2parquet_fuzz::{container, prepare_container};

libfuzzer_sys::fuzz_target!(init: prepare_container(), |input: &[u8]| container(input));
