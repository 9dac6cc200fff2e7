//! What the synthesizers of one recording share.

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
    pub(super) functions: Functions,
    pub(super) spool: Spool,
}

impl<'a> SynthContext<'a> {
    pub fn new(decode: DecodeContext<'a>, settings: &Settings) -> Self {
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
        }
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
