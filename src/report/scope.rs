//! What each table is made from, and the cells that name code.

use super::part::Part;
use super::section::{Cell, Link, Name};
use crate::dataset::read::name::file_name;
use crate::profile::{Code, Function, Names, Place, Range, SourceLine, Stacks, Unit};

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub names: &'a Names,
    pub unit: Unit,
    pub stacks: &'a Stacks,
    pub code: &'a Code,
    pub part: &'a Part,
    /// How many rows a table may have.
    pub rows: usize,
}

impl<'a> Scope<'a> {
    /// The ranges of source lines in the part, each with its first instruction.
    pub fn ranges(&self) -> impl Iterator<Item = (Place, &'a Range)> {
        let ranges = self
            .code
            .lines
            .0
            .iter()
            .map(|(&start, range)| (start, range));
        ranges.filter(|(start, range)| self.part.first_frame(start.function, range).is_some())
    }

    pub fn has_place(&self, place: Place) -> bool {
        let is_inlined = |range| self.part.first_frame(place.function, range).is_some();
        self.part.has_function(place.function) || self.code.lines.at(place).is_some_and(is_inlined)
    }

    /// `Instructions run`, to begin a note.
    pub fn measure(&self) -> &'static str {
        match self.unit {
            Unit::Instructions => "Instructions run",
            Unit::Nanoseconds => "Nanoseconds spent",
            Unit::Ticks => "Ticks of the trace's clock spent",
            Unit::Cycles => "Cycles spent",
        }
    }

    pub fn function(&self, function: Function) -> Cell {
        Cell::name(
            self.names.function_name(function),
            Some(Link::Function(function)),
        )
    }

    /// `main+0x1c`.
    pub fn place(&self, place: Place) -> Cell {
        let (text, suffix) = self.names.place_name(place);
        let line = self.code.lines.at(place).and_then(Range::own_line);
        let link = Some(Link::Place(place, line));
        Cell::Name(Name { text, suffix, link })
    }

    /// The user's own line of an instruction.
    pub fn source(&self, place: Place) -> Cell {
        self.line(place, self.code.lines.at(place).and_then(Range::own_line))
    }

    /// `demo.c:29`.
    pub fn line(&self, place: Place, at: Option<SourceLine>) -> Cell {
        at.filter(|at| at.line > 0).map_or(Cell::Empty, |at| {
            Cell::Name(Name {
                text: file_name(self.names.text(at.file)).to_owned(),
                suffix: format!(":{}", at.line),
                link: Some(Link::Place(place, Some(at))),
            })
        })
    }

    /// The function of [`Self::source`], if it is an inlined one.
    pub fn inlined_at(&self, place: Place) -> Cell {
        match self.code.lines.at(place) {
            Some(range) if range.own_frame() > 0 => self.frame(place, range, range.own_frame()),
            _ => Cell::Empty,
        }
    }

    /// The function of one of the frames of the range at `place`.
    pub fn frame(&self, place: Place, range: &Range, index: usize) -> Cell {
        let link = Some(Link::Place(place, range.frames[index].at));
        Cell::name(self.frame_name(place, range, index), link)
    }

    pub fn frame_name(&self, place: Place, range: &Range, index: usize) -> String {
        match range.frames[index].inlined {
            Some(symbol) => self.names.text(symbol).to_owned(),
            None => self.names.function_name(place.function),
        }
    }
}
