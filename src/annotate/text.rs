//! Listings for a terminal.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use indicatif::HumanCount;

use super::choose::Chosen;
use super::listing::{Instruction, Listing, Outcomes, Source};
use super::source_dir::SourceDir;
use crate::dataset::read::name::file_name;
use crate::spelling::shortened;
use crate::text::printable;

const NAME_WIDTH: usize = 60;
/// SQLite's amalgamation, one file, has 9 MB.
const MAX_SOURCE_BYTES: u64 = 64 << 20;
/// A return's targets are its function's call sites, which can be thousands.
const MAX_RETURN_TARGETS: usize = 8;

/// Its `Display` is the listings whose code is at hand.
pub struct Text<'a> {
    listings: &'a [Listing],
    chosen: &'a Chosen,
    /// The lines of each source file; `None` if it was not found.
    files: BTreeMap<&'a str, Option<Vec<String>>>,
    name_width: usize,
}

/// One level of an instruction's source: a line of the listed function, or of an inlined one.
#[derive(PartialEq)]
struct Frame<'a> {
    inlined: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u64>,
}

/// Outermost first.
fn frames(source: &Source) -> Vec<Frame<'_>> {
    let calls = || source.inlined.iter().rev();
    let names = calls().map(|call| Some(call.symbol.as_deref().unwrap_or("[unknown]")));
    let places = calls().map(|call| (call.file.as_deref(), call.line));
    let places = places.chain([(source.file.as_deref(), source.line)]);
    ([None].into_iter().chain(names).zip(places))
        .map(|(inlined, (file, line))| Frame {
            inlined,
            file,
            line,
        })
        .collect()
}

impl<'a> Text<'a> {
    pub fn new(
        listings: &'a [Listing],
        chosen: &'a Chosen,
        sources: &SourceDir,
        full_names: bool,
    ) -> Self {
        let instructions = listings
            .iter()
            .flat_map(|it| it.instructions.iter().flatten());
        let mut last_lines = BTreeMap::<&str, u64>::new();
        for frame in instructions
            .filter_map(|it| it.source.as_deref())
            .flat_map(frames)
        {
            if let (Some(file), Some(line)) = (frame.file, frame.line) {
                let last = last_lines.entry(file).or_default();
                *last = line.max(*last);
            }
        }
        let read = |(file, last_line)| {
            let found = sources.read(file, last_line, MAX_SOURCE_BYTES);
            (
                file,
                found.map(|(text, _)| text.lines().map(str::to_owned).collect()),
            )
        };
        Self {
            listings,
            chosen,
            files: last_lines.into_iter().map(read).collect(),
            name_width: if full_names { usize::MAX } else { NAME_WIDTH },
        }
    }

    /// The source files that the listings name, if none of them was found.
    pub fn missing_sources(&self) -> Vec<&str> {
        let none_found = self.files.values().all(Option::is_none);
        self.files.keys().copied().filter(|_| none_found).collect()
    }

    fn name(&self, name: &str) -> String {
        printable(&shortened(name, self.name_width)).into_owned()
    }

    fn listing(
        &self,
        listing: &Listing,
        instructions: &[Instruction],
        out: &mut Formatter<'_>,
    ) -> fmt::Result {
        let inlined = self.chosen.inlined_in(listing);
        if !inlined.is_empty() {
            let names = Vec::from_iter(inlined.iter().map(|name| self.name(name)));
            write!(out, "{}, inlined into ", names.join(" and "))?;
        }
        let (name, dso) = (self.name(&listing.name), printable(&listing.function.dso));
        let executions = HumanCount(listing.executions());
        writeln!(out, "{name} in {dso}: {executions} instructions run\n")?;

        let widest = |width: fn(&Instruction) -> usize| instructions.iter().map(width).max();
        let runs = widest(|it| HumanCount(it.executions).to_string().len())
            .unwrap_or(0)
            .max(4);
        let digits = widest(|it| format!("{:x}", it.address).len())
            .unwrap_or(0)
            .max(7);
        let bytes = widest(|it| it.encoding.len()).unwrap_or(0).max(8);
        writeln!(
            out,
            "  {:>runs$}  {:>digits$}  {:bytes$}  instruction",
            "runs", "address", "encoding"
        )?;
        let (mut shown, mut next) = (Vec::new(), None);
        for instruction in instructions {
            let Instruction {
                address, encoding, ..
            } = instruction;
            if next.is_some_and(|next| next < *address) {
                writeln!(out, "  {:>runs$}", "...")?;
            }
            next = address.checked_add(instruction.size.into());
            let frames = instruction
                .source
                .as_deref()
                .map(frames)
                .unwrap_or_default();
            self.source(&frames, &shown, out)?;
            shown = frames;
            let executions = HumanCount(instruction.executions).to_string();
            let text = self.assembly(instruction);
            writeln!(
                out,
                "  {executions:>runs$}  {address:digits$x}  {encoding:bytes$}  {text}"
            )?;
            if let Some(outcomes) = &instruction.outcomes {
                self.targets(outcomes, runs + digits + bytes + 10, out)?;
            }
        }
        Ok(())
    }

    /// Writes the frames from the first that differs from those `shown`.
    fn source(
        &self,
        frames: &[Frame<'_>],
        shown: &[Frame<'_>],
        out: &mut Formatter<'_>,
    ) -> fmt::Result {
        if frames == shown {
            return Ok(());
        }
        let Some(innermost) = frames.len().checked_sub(1) else {
            return writeln!(out, "(no line)");
        };
        let same = frames.iter().zip(shown).take_while(|(a, b)| a == b).count();
        for (depth, frame) in frames.iter().enumerate().skip(same.min(innermost)) {
            let file = printable(frame.file.map_or("?", file_name));
            let line = frame.line.map_or("?".to_owned(), |line| line.to_string());
            write!(out, "{:depth$}{file}:{line}", "")?;
            if let Some(name) = frame.inlined {
                write!(out, " in {}", self.name(name))?;
            }
            match self.source_line(frame) {
                Some(text) => writeln!(out, "  | {}", printable(text.replace('\t', " ").trim()))?,
                None => writeln!(out)?,
            }
        }
        Ok(())
    }

    fn source_line(&self, frame: &Frame<'_>) -> Option<&String> {
        let lines = self.files.get(frame.file?)?.as_ref()?;
        lines.get(usize::try_from(frame.line?).ok()?.checked_sub(1)?)
    }

    fn assembly(&self, instruction: &Instruction) -> String {
        let (mnemonic, operands) =
            (instruction.text.split_once(' ')).unwrap_or((&instruction.text, ""));
        let mut text = format!("{mnemonic:7} {operands}");
        if let Some(target) = &instruction.target {
            text += &format!(" <{}>", printable(&target.spelled(self.name_width)));
        }
        let outcomes = instruction.outcomes.as_ref().map(Outcomes::to_string);
        let text = format!("{text:40}  {}", outcomes.unwrap_or_default());
        text.trim_end().to_owned()
    }

    fn targets(&self, outcomes: &Outcomes, indent: usize, out: &mut Formatter<'_>) -> fmt::Result {
        let most = if outcomes.is_return {
            MAX_RETURN_TARGETS
        } else {
            usize::MAX
        };
        for target in outcomes.targets.iter().take(most) {
            let percent = 100.0 * target.taken as f64 / outcomes.taken as f64;
            let (name, taken) = (
                target.place.spelled(self.name_width),
                HumanCount(target.taken),
            );
            writeln!(
                out,
                "{:indent$}-> {}  {taken} ({percent:.1}%)",
                "",
                printable(&name)
            )?;
        }
        match outcomes.targets.len().saturating_sub(most) {
            0 => Ok(()),
            more => writeln!(out, "{:indent$}-> {more} more, which --json lists", ""),
        }
    }
}

impl Display for Text<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        for listing in self.listings {
            if let Ok(instructions) = &listing.instructions {
                out.write_str(std::mem::replace(&mut separator, "\n"))?;
                self.listing(listing, instructions, out)?;
            }
        }
        match self.chosen.never_ran {
            0 => Ok(()),
            1 => writeln!(out, "\nIts code in 1 more function never ran."),
            more => writeln!(out, "\nIts code in {more} more functions never ran."),
        }
    }
}
