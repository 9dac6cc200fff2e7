//! What the passes over one recording share.

use std::sync::Arc;

use super::engine::{Engine, KnownCode};
use super::timings::{Chain, Stage};
use crate::error::Result;
use crate::flow::{BinaryId, DecodeContext, LoadMap, Patches};
use crate::recording::Recording;
use crate::synth::SynthContext;

pub(super) struct Prepared<'a> {
    pub engine: &'a Engine,
    pub recording: &'a Recording,
    pub known_code: Arc<KnownCode>,
    patches: Option<Patches>,
    /// Binaries that no build ID vouches for, and that an earlier pass found contradicted.
    pub distrusted: Vec<BinaryId>,
    /// Of the passes so far.
    pub chain: Chain,
}

impl<'a> Prepared<'a> {
    pub fn new(engine: &'a Engine, recording: &'a Recording) -> Result<Self> {
        let mut job = engine.job_starter().start(Stage::Read, Chain::default());
        Ok(Self {
            engine,
            recording,
            known_code: engine.known_code(),
            patches: engine.learn(recording, &mut job)?,
            distrusted: Vec::new(),
            chain: job.finish(),
        })
    }

    /// The context of one pass.
    pub fn context(&self) -> SynthContext<'_> {
        let (engine, code) = (self.engine, &self.known_code.code);
        let _job = engine.job_starter().start(Stage::Read, self.chain);
        let (patches, settings) = (self.patches.as_ref(), &engine.settings);
        let load_map = LoadMap::new(
            self.recording,
            code,
            &engine.binaries,
            patches,
            &self.distrusted,
        );
        let decode = DecodeContext::new(load_map, settings.itrace.timestamps, settings.trust_code);
        SynthContext::new(decode, settings)
    }
}
