//! What the tasks of one recording share, once its trace is legs.

use std::sync::OnceLock;

use super::spool::Spool;
use super::stacks::Functions;
use crate::flow::{Code, DecodeContext, LoadMap};
use crate::recording::Recording;
use crate::settings::Settings;

pub struct SynthContext<'a> {
    pub decode: DecodeContext<'a>,
    pub settings: Settings,
    /// The `options` column: the settings as the user gave them.
    pub options: String,
    pub functions: Functions,
    pub(super) spool: Spool,
    /// Set once `--calls` or `--durations` has met a cycle count, or `--durations` a timestamp.
    pub(super) has_ticks: OnceLock<()>,
    pub(super) has_cycles: OnceLock<()>,
}

impl<'a> SynthContext<'a> {
    pub fn new(mut decode: DecodeContext<'a>, settings: &Settings) -> Self {
        decode.logs_readings = settings.durations;
        let options = settings.spelled();
        let filter = settings
            .filter
            .for_recording(decode.load_map.recording, || decode.tick_span());
        let settings = Settings {
            filter,
            ..settings.clone()
        };
        Self {
            decode,
            settings,
            options,
            functions: Functions::default(),
            spool: Spool::default(),
            has_ticks: OnceLock::new(),
            has_cycles: OnceLock::new(),
        }
    }

    /// With `--calls` or `--durations`, once all batches are counted: whether any had a cycle count.
    pub fn has_cycles(&self) -> bool {
        self.has_cycles.get().is_some()
    }

    /// The same for timestamps, with `--durations`.
    pub fn has_ticks(&self) -> bool {
        self.has_ticks.get().is_some()
    }

    pub fn load_map(&self) -> &LoadMap<'a> {
        &self.decode.load_map
    }

    pub fn recording(&self) -> &'a Recording {
        self.decode.load_map.recording
    }

    pub fn code(&self) -> &'a Code {
        self.decode.load_map.code
    }
}
