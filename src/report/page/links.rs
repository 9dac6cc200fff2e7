//! Where in the source and the disassembly a name leads.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::dataset::read::Numbering;
use crate::profile::{Function, Names, Place, SourceLine, Text, sum};
use crate::report::scope::Scope;
use crate::report::section::Link;

/// How many of the hottest functions have a listing.
const MAX_LISTINGS: usize = 200;

pub struct Links<'a> {
    names: &'a Names,
    /// The functions that have a listing, each of one build, the hottest first.
    pub listed: Vec<Function>,
    listing_of: FxHashMap<Function, usize>,
    /// The hottest place of a function in any build, or of a function that is inlined in it.
    hottest: FxHashMap<(Function, Option<Text>), (u64, Link)>,
    files: Numbering<Text>,
}

/// A source file and line, a listing, and an address in hex.
#[derive(Serialize)]
pub struct Target(Option<(usize, u32)>, Option<usize>, Option<String>);

impl<'a> Links<'a> {
    pub fn new(scope: &Scope<'a>) -> Self {
        let mut hottest = FxHashMap::<_, (u64, Link)>::default();
        let mut offer = |key, instructions, link| {
            let known = hottest.entry(key).or_insert((instructions, link));
            if known.0 < instructions {
                *known = (instructions, link);
            }
        };
        let mut functions = Vec::new();
        for (function, blocks) in scope.code.blocks.by_function() {
            let instructions = blocks
                .iter()
                .map(|it| it.0.instructions.saturating_mul(it.1));
            for ((block, _), instructions) in blocks.iter().zip(instructions.clone()) {
                let start = Place::new(function, block.start);
                if scope.code.lines.at(start).is_none() {
                    offer(
                        (function.in_any_build(), None),
                        instructions,
                        Link::Place(start, None),
                    );
                }
            }
            let is_chosen = blocks
                .iter()
                .any(|it| scope.has_place(Place::new(function, it.0.start)));
            functions.push((Reverse((is_chosen, sum(instructions))), function));
        }
        for (&start, range) in &scope.code.lines.0 {
            for frame in &range.frames {
                let key = (start.function.in_any_build(), frame.inlined);
                let at = frame.at.filter(|at| at.line > 0);
                // Any line is better than none.
                let instructions = range.instructions * u64::from(at.is_some());
                offer(key, instructions, Link::Place(start, at));
            }
        }
        functions.sort_unstable();
        let listed = Vec::from_iter(functions.iter().take(MAX_LISTINGS).map(|it| it.1));
        Self {
            names: scope.names,
            listing_of: listed.iter().copied().zip(0..).collect(),
            listed,
            hottest,
            files: Numbering::default(),
        }
    }

    pub fn target(&mut self, link: Link) -> Option<Target> {
        match link {
            Link::Function(function) => self.of_frame(function, None),
            Link::Place(place, at) => Some(Target(
                self.line(at),
                self.listing_of.get(&place.function).copied(),
                place.address.map(|address| format!("{address:x}")),
            )),
        }
    }

    pub fn of_frame(&mut self, function: Function, inlined: Option<Text>) -> Option<Target> {
        // Where nothing bounds functions, `blocks` has all of a binary's code as one.
        let unbounded = Function {
            start: None,
            ..function
        };
        match self.hottest.get(&(function, inlined)) {
            Some(&(_, link)) => self.target(link),
            None => self.target(Link::Place(Place::new(unbounded, function.start?), None)),
        }
    }

    pub fn line(&mut self, at: Option<SourceLine>) -> Option<(usize, u32)> {
        at.filter(|at| at.line > 0)
            .map(|at| (self.files.number(at.file), at.line))
    }

    pub fn files(&self) -> Vec<String> {
        let files = self.files.values().iter();
        files
            .map(|&file| self.names.text(file).to_owned())
            .collect()
    }
}
