//! What a line says of the code. It is formatted once for each leg, and copied from then on.

use rustc_hash::FxHashMap;

use super::context::ScriptContext;
use super::line::Line;
use crate::flow::{Kind, LegFacts, LegId, SpaceId};

const MAX_REMEMBERED_BYTES: usize = 64 << 20;
/// Stands for a leg's branch, beside the numbers of its instructions.
const BRANCH: u32 = u32::MAX;

pub struct Ends<'a> {
    context: &'a ScriptContext<'a>,
    text: String,
    /// Where in `text` each part of an end begins, and where the last one stops.
    known: FxHashMap<(SpaceId, LegId, u32), [u32; 4]>,
}

/// The text of a line from its flags to its newline.
pub struct End<'a> {
    text: &'a [u8],
    offsets: [u32; 4],
}

impl<'a> End<'a> {
    #[inline]
    pub fn whole(&self) -> &'a [u8] {
        &self.text[self.offsets[0] as usize..self.offsets[3] as usize]
    }

    /// The flags, the places and the instruction. What differs from line to line goes between them.
    #[inline]
    pub fn parts(&self) -> [&'a [u8]; 3] {
        [0, 1, 2]
            .map(|part| &self.text[self.offsets[part] as usize..self.offsets[part + 1] as usize])
    }
}

impl<'a> Ends<'a> {
    pub fn new(context: &'a ScriptContext<'a>) -> Self {
        Self {
            context,
            text: String::new(),
            known: FxHashMap::default(),
        }
    }

    #[inline]
    pub fn of_branch(&mut self, space: SpaceId, leg: LegId) -> End<'_> {
        self.of_instruction(space, leg, BRANCH)
    }

    /// Of the one that has `index` others before it in the leg.
    #[inline]
    pub fn of_instruction(&mut self, space: SpaceId, leg: LegId, index: u32) -> End<'_> {
        let known = self.known.get(&(space, leg, index)).copied();
        let offsets = known.unwrap_or_else(|| self.format(space, leg, index));
        let text = self.text.as_bytes();
        End { text, offsets }
    }

    #[cold]
    fn format(&mut self, space: SpaceId, id: LegId, index: u32) -> [u32; 4] {
        if self.text.len() > MAX_REMEMBERED_BYTES {
            *self = Self::new(self.context);
        }
        let (load_map, code) = (self.context.synth.load_map(), self.context.synth.code());
        let LegFacts { leg, from, to } = code.facts(id);
        let ip = |location| load_map.ip(space, location).0;
        let start = self.text.len();
        let mut line = Line {
            text: &mut self.text,
            context: self.context,
        };
        let sampled = (index != BRANCH).then(|| code.nth_instruction(leg, index));
        let sampled = sampled.flatten();
        line.flags(sampled.map_or(leg.flags, |_| 0));
        let places = line.text.len();
        let (location, opcode, size) = match sampled {
            Some((location, instruction)) => {
                let place = code.place(location);
                line.source(ip(location), &place);
                line.source_line(&place);
                (location, instruction.opcode, instruction.size)
            }
            None => {
                let begins = leg.kind == Kind::TraceBegin;
                line.source(if begins { 0 } else { ip(leg.source()) }, from);
                line.target(leg.to.map_or(0, ip), to);
                line.source_line(from);
                (leg.source(), leg.opcode.unwrap_or(0), leg.last_size)
            }
        };
        let instruction = line.text.len();
        line.instruction(opcode, size, leg.isa);
        if size > 0 {
            line.disassembly(leg, location.offset, opcode, ip(location));
        }
        line.text.push('\n');
        let offsets = [start, places, instruction, line.text.len()].map(|offset| offset as u32);
        self.known.insert((space, id, index), offsets);
        offsets
    }
}
