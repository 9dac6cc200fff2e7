//! What one recording's tables say of its code, in place of the binaries themselves.

use std::sync::Mutex;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::address::BinaryAddress;
use crate::dataset::read::{Dataset, Numbering, Row};
use crate::error::Result;
use crate::export::counts::{Block, FROM, PLACE};
use crate::export::selection::Selection;
use crate::flow::{BinaryId, Kind};
use crate::schema::Table;
use crate::synth::stacks::{
    CodeAddress, Description, Function, FunctionId, Functions, is_switch_name,
};

/// The binary that is exported, under whichever paths it ran.
pub const CHOSEN: BinaryId = BinaryId(0);
/// A PLT's head has no name, and is this long at most.
const PLT_HEAD_BYTES: u64 = 32;

const FUNCTION: [&str; 3] = ["dso", "build_id", "function"];

/// An instruction whose code was at hand.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location(pub BinaryId, pub BinaryAddress);

impl Location {
    /// A binary's number goes above the bits in which its addresses differ.
    const BINARY_SHIFT: u32 = 40;

    pub fn code_address(self) -> CodeAddress {
        (self.1.0).wrapping_add(u64::from(self.0.0 + 1) << Self::BINARY_SHIFT)
    }

    /// Undoes `code_address` for the chosen binary.
    pub fn chosen_address(address: CodeAddress) -> BinaryAddress {
        BinaryAddress(address.wrapping_sub(Self(CHOSEN, BinaryAddress(0)).code_address()))
    }
}

pub struct Symbol {
    pub start: BinaryAddress,
    size: u64,
    pub mangled: Option<Box<str>>,
    is_plt: bool,
}

#[derive(Default)]
pub struct Binary {
    pub dso: String,
    pub is_kernel: bool,
    /// In order of address.
    pub symbols: Vec<Symbol>,
    /// In order of their ends, and the longest first.
    blocks: Vec<Block>,
}

/// A branch instruction that ran.
#[derive(Clone, Copy)]
pub struct Instruction {
    pub kind: Kind,
    pub switches_stack: bool,
}

/// The numbers that `Program::text` gives to a row's `dso` and `build_id`.
pub type Name = [Option<u32>; 2];

#[derive(Default)]
pub struct Program {
    pub functions: Functions,
    texts: Mutex<Numbering<String>>,
    by_name: FxHashMap<Name, BinaryId>,
    binaries: Vec<Binary>,
    instructions: FxHashMap<Location, Instruction>,
    /// Where programs were seen to start.
    starts: FxHashSet<Location>,
    /// The starts of the chosen binary's functions that have rows in `lines`.
    with_lines: FxHashSet<BinaryAddress>,
}

impl Program {
    pub fn read(recording: &Dataset, selection: &Selection) -> Result<Self> {
        let mut program = Self::default();
        program.read_binaries(recording, selection)?;
        program.read_symbols(recording)?;
        program.read_blocks(recording)?;
        program.read_edges(recording)?;
        program.read_starts(recording)?;
        program.read_lines(recording)?;
        Ok(program)
    }

    /// Gives equal texts one number.
    pub fn text(&self, text: &str) -> u32 {
        let mut texts = self.texts.lock().expect("no thread panics with the lock");
        texts.number(text.to_owned()) as u32
    }

    pub fn binary_named(&self, name: Name) -> Option<BinaryId> {
        self.by_name.get(&name).copied()
    }

    pub fn binary(&self, id: BinaryId) -> &Binary {
        &self.binaries[id.0 as usize]
    }

    pub fn instruction(&self, location: Location) -> Option<Instruction> {
        self.instructions.get(&location).copied()
    }

    pub fn is_start(&self, location: Location) -> bool {
        self.starts.contains(&location)
    }

    pub fn function_id(&self, function: Function) -> FunctionId {
        self.functions.number(function, || {
            let binary = function.binary.map(|id| self.binary(id));
            let symbol = binary.zip(function.index);
            let symbol = symbol.map(|(binary, index)| &binary.symbols[index as usize]);
            Description {
                dso: binary.map(|binary| binary.dso.as_str()),
                mangled: symbol.and_then(|symbol| symbol.mangled.as_deref()),
                is_plt: symbol.is_some_and(|symbol| symbol.is_plt),
            }
        })
    }

    /// Whether it lies in the chosen binary and, if that has line tables, is in them. `llvm-profgen`
    /// drops all counts of a context with a frame that has no line, as a static libc's are.
    pub fn is_compiled(&self, function: FunctionId) -> bool {
        let Function { binary, start, .. } = self.functions.get(function);
        let has_lines = || start.is_some_and(|start| self.with_lines.contains(&start));
        *binary == Some(CHOSEN) && (self.with_lines.is_empty() || has_lines())
    }

    fn name(&self, row: &Row<'_>, columns: [&str; 2]) -> Name {
        columns.map(|column| row.numbered(column, |text| self.text(text)))
    }

    fn location(&self, row: &Row<'_>, [dso, build_id, address]: [&str; 3]) -> Option<Location> {
        let binary = self.binary_named(self.name(row, [dso, build_id]))?;
        Some(Location(binary, BinaryAddress(row.uint(address)?)))
    }

    fn read_binaries(&mut self, recording: &Dataset, selection: &Selection) -> Result<()> {
        let chosen = &selection.binaries()[0];
        self.binaries.push(Binary {
            dso: chosen.dso.clone(),
            is_kernel: chosen.kernel,
            ..Binary::default()
        });
        recording.scan(Table::Binaries, &["dso", "build_id", "kernel"], |row| {
            let mut id = CHOSEN;
            if !selection.contains(row.text("dso"), row.text("build_id")) {
                id = BinaryId(self.binaries.len() as u32);
                self.binaries.push(Binary {
                    dso: row.text("dso").unwrap_or_default().to_owned(),
                    is_kernel: row.flag("kernel") == Some(true),
                    ..Binary::default()
                });
            }
            self.by_name.insert(self.name(row, ["dso", "build_id"]), id);
            Ok(())
        })
    }

    fn read_symbols(&mut self, recording: &Dataset) -> Result<()> {
        let columns = [&PLACE[..], &["size", "mangled"]].concat();
        recording.scan(Table::Symbols, &columns, |row| {
            if let Some(Location(binary, start)) = self.location(row, PLACE) {
                let mangled = row.text("mangled");
                self.binaries[binary.0 as usize].symbols.push(Symbol {
                    start,
                    size: row.uint("size").unwrap_or(0),
                    mangled: mangled.map(Box::from),
                    is_plt: mangled.is_some_and(|name| name.ends_with("@plt")),
                });
            }
            Ok(())
        })?;
        for Binary { symbols, .. } in &mut self.binaries {
            symbols.sort_by_key(|symbol| symbol.start);
            symbols.dedup_by_key(|symbol| symbol.start);
            for next in (1..symbols.len()).rev() {
                let (is_before_plt, symbol) = (symbols[next].is_plt, &mut symbols[next - 1]);
                symbol.is_plt |=
                    is_before_plt && symbol.mangled.is_none() && symbol.size <= PLT_HEAD_BYTES;
            }
        }
        Ok(())
    }

    fn read_blocks(&mut self, recording: &Dataset) -> Result<()> {
        let mut distinct = FxHashSet::default();
        let columns = [&PLACE[..], &Block::COLUMNS].concat();
        recording.scan(Table::Blocks, &columns, |row| {
            if let Some(Location(binary, first)) = self.location(row, PLACE)
                && let Some(block) = Block::read(row, first)
                && distinct.insert((binary, block))
            {
                self.binaries[binary.0 as usize].blocks.push(block);
            }
            Ok(())
        })?;
        for Binary { blocks, .. } in &mut self.binaries {
            blocks.sort_unstable_by_key(|block| (block.next, block.range, block.instructions));
        }
        Ok(())
    }

    fn read_edges(&mut self, recording: &Dataset) -> Result<()> {
        let more = [
            "kind",
            "switches_stack",
            "from_symbol",
            "to_address",
            "to_function",
        ];
        recording.scan(Table::Edges, &[&FROM[..], &more].concat(), |row| {
            if let Some(from) = self.location(row, FROM)
                && let Some(kind) = row.text("kind").and_then(Kind::named)
            {
                let switches_stack = false;
                let new = Instruction {
                    kind,
                    switches_stack,
                };
                self.instructions.entry(from).or_insert(new).switches_stack |=
                    (row.flag("switches_stack")).unwrap_or_else(|| seems_to_switch(row, kind));
            }
            Ok(())
        })
    }

    fn read_lines(&mut self, recording: &Dataset) -> Result<()> {
        recording.scan(Table::Lines, &FUNCTION, |row| {
            if let Some(Location(CHOSEN, start)) = self.location(row, FUNCTION) {
                self.with_lines.insert(start);
            }
            Ok(())
        })
    }

    fn read_starts(&mut self, recording: &Dataset) -> Result<()> {
        let columns = [FUNCTION, ["depth", "root_known", "calls"]].concat();
        recording.scan(Table::Stacks, &columns, |row| {
            // A new thread's root is known too, but nothing calls it.
            if row.uint("depth") == Some(0)
                && row.flag("root_known") == Some(true)
                && row.uint("calls") > Some(0)
            {
                let root = self.location(row, FUNCTION);
                let root = root.filter(|root| !self.binary(root.0).is_kernel);
                self.starts.extend(root);
            }
            Ok(())
        })
    }
}

/// Format 1 does not say which branches switch stacks. A name may tell, or a return to the start of
/// a function, which is how a coroutine begins.
fn seems_to_switch(edge: &Row<'_>, kind: Kind) -> bool {
    let to = edge.uint("to_address");
    let is_named = |name: &str| is_switch_name(name) || name.ends_with("longjmp");
    edge.text("from_symbol").is_some_and(is_named)
        || kind == Kind::Return && to.is_some() && to == edge.uint("to_function")
}

impl Binary {
    /// The index in `symbols` of the function that holds `address`.
    pub fn function_at(&self, address: BinaryAddress) -> Option<u32> {
        let above = self.symbols.partition_point(|it| it.start <= address);
        let (index, symbol) = self.symbols[..above].iter().enumerate().next_back()?;
        (address.0 - symbol.start.0 < symbol.size).then_some(index as u32)
    }

    /// The blocks that end at `next` or later.
    fn blocks_from(&self, next: BinaryAddress) -> &[Block] {
        &self.blocks[self.blocks.partition_point(|block| block.next < next)..]
    }

    /// A block that holds the instruction before `address`, if that ever ran.
    pub fn block_before(&self, address: BinaryAddress) -> Option<&Block> {
        (self.blocks_from(address).first()).filter(|block| block.range.first < address)
    }

    /// The blocks, in order, of that many instructions that ran straight up to `last`. They are
    /// found backwards, so that a row needs no other.
    pub fn blocks_up_to(&self, last: BinaryAddress, mut instructions: u64) -> Vec<Block> {
        let later = self.blocks_from(BinaryAddress(last.0.saturating_add(1)));
        let mut end = later.first().map(|block| block.next);
        let mut blocks = Vec::new();
        while let Some(next) = end {
            let ending = self.blocks_from(next).iter();
            let longest = (ending.take_while(|block| block.next == next))
                .find(|block| block.instructions <= instructions);
            instructions -= longest.map_or(0, |block| block.instructions);
            end = (longest.map(|block| block.range.first)).filter(|_| instructions > 0);
            blocks.extend(longest);
        }
        blocks.reverse();
        blocks
    }
}
