//! The tables of exact counts: by block, edge, function, line and calling context.

use std::num::NonZeroU64;

use super::source::Source;
use crate::binary::LineRange;
use crate::flow::{BinaryId, Block, Code, Place, TimeSource};
use crate::isa::Isa;
use crate::parquet::{Columns, Encoded, Layout, Lists};
use crate::schema::Table;
use crate::synth::{BlockCount, Call, CallingContext, Edge, StackRow, SynthContext};

pub fn blocks(source: Source<'_>, rows: &[BlockCount]) -> Encoded {
    let past = |row: &BlockCount, bytes: u32| {
        row.place
            .address()
            .map(|first| first.0.wrapping_add(bytes.into()))
    };
    let code = source.synth.code();
    let sizes = Vec::from_iter(rows.iter().map(|row| insn_sizes(code, &row.block)));
    let mut group = source.row_group(Table::Blocks, rows.len());
    (group.columns(&sizes, Layout::Each)).put("insn_sizes", |sizes| sizes.as_deref());
    let mut columns = group.columns(rows, Layout::Each);
    let isas = columns.classes(|row| row.block.isa);
    columns
        .put_by_class("isa", &isas, |isa| Some(isa.name()))
        .put("pid", |row| row.pid)
        .put_place("", code, |row| &row.place)
        .put("end_address", |row| past(row, row.block.bytes))
        .put("last_address", |row| {
            past(row, row.block.bytes - u32::from(row.block.last_size))
        })
        .put("insn_count", |row| row.block.instructions)
        .put("executions", |row| row.executions);
    group.finish()
}

fn insn_sizes(code: &Code, block: &Block) -> Option<String> {
    (block.isa == Isa::T32).then(|| {
        (code.instructions(block.first(), block.isa))
            .take(block.instructions as usize)
            .map(|(_, instruction)| char::from(b'0' + instruction.size))
            .collect()
    })
}

pub fn edges(source: Source<'_>, rows: &[Edge]) -> Encoded {
    let switches = source.synth.functions.switches();
    let mut group = source.row_group(Table::Edges, rows.len());
    let mut columns = group.columns(rows, Layout::Each);
    let kinds = columns.classes(|row| row.kind);
    columns
        .put("pid", |row| row.pid)
        .put_by_class("kind", &kinds, |kind| kind.name())
        .put_place("from_", source.synth.code(), |row| &row.from)
        .put_place("to_", source.synth.code(), |row| &row.to)
        .put("taken", |row| row.taken)
        .put("not_taken", |row| row.not_taken)
        .put("switches_stack", |row| Some(switches.contains(&row.from)));
    group.finish()
}

pub struct SymbolRow {
    pub binary: BinaryId,
    pub function: u32,
    pub instructions: u64,
}

pub fn symbols(source: Source<'_>, rows: &[SymbolRow]) -> Encoded {
    let code = source.synth.code();
    let function = |row: &SymbolRow| &code.binary(row.binary).functions()[row.function as usize];
    let mut group = source.row_group(Table::Symbols, rows.len());
    (group.columns(rows, Layout::Each))
        .put_binary("", code, |row| Some(row.binary))
        .put("symbol", |row| code.binary(row.binary).symbol(row.function))
        .put("mangled", |row| {
            code.binary(row.binary).mangled(row.function)
        })
        .put("address", |row| function(row).address)
        .put("size", |row| function(row).size)
        .put("instructions", |row| row.instructions);
    group.finish()
}

pub struct LineRow {
    pub place: Place,
    pub range: LineRange,
    pub executions: u64,
    pub instructions: u64,
}

pub fn lines(source: Source<'_>, rows: &[LineRow]) -> Encoded {
    let mut group = source.row_group(Table::Lines, rows.len());
    (group.columns(rows, Layout::Each))
        .put_place("", source.synth.code(), |row| &row.place)
        .put("end_address", |row| row.range.addresses.end)
        .put("file", |row| row.range.file.as_ref())
        .put("line", |row| row.range.line)
        .put("copy_address", |row| {
            (row.range.copy).or_else(|| source.synth.code().function_start(&row.place))
        })
        .put("executions", |row| row.executions)
        .put("instructions", |row| row.instructions);
    let inlined: Vec<_> = rows.iter().flat_map(|row| &row.range.inlined).collect();
    (group.elements(
        &inlined,
        Layout::Each,
        &Lists::of(rows.iter().map(|row| row.range.inlined.len())),
    ))
    .put("inlined.symbol", |call| call.symbol.as_ref())
    .put("inlined.file", |call| call.file.as_ref())
    .put("inlined.line", |call| call.line);
    let branches: Vec<_> = rows
        .iter()
        .flat_map(|row| &row.range.conditional_branches)
        .collect();
    let lists = Lists::of(rows.iter().map(|row| row.range.conditional_branches.len()));
    group
        .elements(&branches, Layout::Each, &lists)
        .put("conditional_branches.address", |&&address| address);
    group.finish()
}

fn put_context<'a, T>(
    columns: &mut Columns<'_, 'a, T>,
    synth: &'a SynthContext<'_>,
    context: impl Fn(&'a T) -> &'a CallingContext,
) {
    let (code, function) = (synth.code(), |&id: &_| synth.functions.get(id));
    let functions = columns.classes(|row| context(row).function);
    columns
        .put("pid", |row| context(row).pid)
        .put("tid", |row| context(row).tid)
        .put("stack_id", |row| context(row).id)
        .put("depth", |row| context(row).depth)
        .put_classed_binary("", code, &functions, |id| function(id).binary)
        .put_by_class("symbol", &functions, |id| function(id).symbol(code))
        .put_by_class("function", &functions, |id| function(id).start);
}

pub fn stacks(source: Source<'_>, rows: &[StackRow]) -> Encoded {
    let synth = source.synth;
    let mut group = source.row_group(Table::Stacks, rows.len());
    let columns = &mut group.columns(rows, Layout::Each);
    put_context(columns, synth, |row| &row.context);
    columns
        .put("parent_id", |row| row.context.parent_id)
        .put("root_known", |row| row.context.root_known)
        .put("calls", |row| row.context.calls)
        .put("instructions", |row| row.context.instructions)
        .put("total_instructions", |row| row.context.total_instructions)
        .put("folded", |row| Some(row.context.folded));
    if rows.iter().any(|row| row.fault.is_some()) {
        (group.columns(rows, Layout::Each))
            .put("faulted", |row| row.fault.as_ref().map(|it| it.faulted))
            .put("fault_address", |row| {
                row.fault.as_ref().and_then(|it| it.address)
            });
    } else {
        group.put_constant("faulted", None::<bool>);
        group.put_constant("fault_address", None::<u64>);
    }
    let has_time = synth.has_ticks() && synth.decode.time_source == TimeSource::Trace;
    let clocks = [
        ("nanoseconds", "total_nanoseconds", has_time),
        ("ticks", "total_ticks", synth.has_ticks()),
        ("cycles", "total_cycles", synth.has_cycles()),
    ];
    for (clock, (own, total, is_traced)) in clocks.into_iter().enumerate() {
        if synth.settings.durations && is_traced {
            (group.columns(rows, Layout::Each))
                .put(own, |row| row.durations.as_ref().map(|it| it.own[clock]))
                .put(total, |row| {
                    row.durations.as_ref().map(|it| it.total[clock])
                });
        } else {
            group.put_constant(own, None::<u64>);
            group.put_constant(total, None::<u64>);
        }
    }
    group.finish()
}

pub fn calls(source: Source<'_>, rows: &[Call]) -> Encoded {
    let mut group = source.row_group(Table::Calls, rows.len());
    let columns = &mut group.columns(rows, Layout::Each);
    put_context(columns, source.synth, |row| &row.context);
    columns
        .put("call_id", |row| row.id)
        .put("parent_call_id", |row| row.parent_id)
        .put("start_time", |row| {
            row.start.clocks.time.map(NonZeroU64::get)
        })
        .put("end_time", |row| row.end.clocks.time.map(NonZeroU64::get))
        .put("start_instruction", |row| row.start.instruction)
        .put("start_stream", |row| row.start.stream)
        .put("start_seq", |row| row.start.seq)
        .put("end_stream", |row| row.end.stream)
        .put("end_seq", |row| row.end.seq)
        .put("instructions", |row| row.instructions)
        .put("total_instructions", |row| row.total_instructions)
        .put("complete", |row| row.entry_seen && row.exit_seen)
        .put("start_ticks", |row| {
            row.start.clocks.ticks.map(NonZeroU64::get)
        })
        .put("end_ticks", |row| row.end.clocks.ticks.map(NonZeroU64::get))
        .put("cycles", |row| {
            let cycles = (row.end.clocks.cycles).saturating_sub(row.start.clocks.cycles);
            source.synth.has_cycles().then_some(cycles)
        })
        .put("entry_seen", |row| Some(row.entry_seen))
        .put("exit_seen", |row| Some(row.exit_seen));
    group.finish()
}
