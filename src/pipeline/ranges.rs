//! The ranges of `dump --ranges`, which one thread decodes.

use super::engine::Engine;
use super::prepare::Prepared;
use crate::error::Result;
use crate::flow::{Caches, Decoded, Sizes, decode_in_order};
use crate::recording::Recording;

impl Engine {
    /// Decodes with `Decoded::ranges`, for as long as `take` says to go on.
    pub fn ranges(&self, recording: &Recording, take: impl FnMut(Decoded) -> bool) -> Result<()> {
        // A byte of trace can stand for a kilobyte of ranges.
        let sizes = Sizes {
            segment: self.sizes.overhang,
            ..self.sizes
        };
        let prepared = Prepared::new(self, recording)?;
        let mut context = prepared.context().decode;
        context.logs_ranges = true;
        decode_in_order(&context, &mut Caches::default(), sizes).all(take);
        Ok(())
    }
}
