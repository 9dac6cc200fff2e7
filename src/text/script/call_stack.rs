//! The fields that follow from a line's call stack: `callindent`, and the callers of `--itrace=g`.

use std::io::Write;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::context::ScriptContext;
use super::line::Line;
use crate::address::BinaryAddress;
use crate::flow::{BinaryId, Kind, LegFacts, LegId, Place, SpaceId, TimeSource};
use crate::recording::Moment;
use crate::synth::Caller;
use crate::text::printable::printable;

const INDENT: usize = 4;
/// Deeper frames are all indented alike, so that a deep recursion does not make endless lines.
const MAX_INDENTED_DEPTH: u32 = 256;
/// What follows `callindent` begins at a multiple of this.
const COLUMN: usize = 64;
const MAX_REMEMBERED_CALLERS: usize = 1 << 18;

/// The name of the function that a branch enters or leaves, indented by the depth of its frame.
/// `depths` are the stack's before and after the branch.
pub fn indent(
    context: &ScriptContext<'_>,
    space: SpaceId,
    id: LegId,
    depths: [u32; 2],
    out: &mut Vec<u8>,
) {
    let (synth, [before, after]) = (context.synth, depths);
    let LegFacts { leg, from, to } = synth.code().facts(id);
    let returns = matches!(leg.kind, Kind::Return | Kind::ExceptionReturn);
    let enters = leg.kind.is_call() || leg.kind.is_exception() || leg.kind == Kind::TraceBegin;
    let named = if leg.ends_trace() && !(leg.kind.is_call() && leg.to.is_some()) {
        Some((from, Some(leg.source()), before))
    } else if returns {
        // It lines up with its call, also after tail calls.
        Some((from, Some(leg.source()), before.min(after + 1)))
    } else {
        (enters || after > before).then_some((to, leg.to, after))
    };
    let start = out.len();
    if let Some((place, Some(location), depth)) = named {
        out.resize(
            start + INDENT * depth.min(MAX_INDENTED_DEPTH) as usize,
            b' ',
        );
        match synth.code().symbol(place) {
            Some(name) => out.extend_from_slice(printable(name).as_bytes()),
            None => _ = write!(out, "{:x}", synth.load_map().ip(space, location).0),
        }
    }
    out.resize(
        start + (out.len() - start + 1).next_multiple_of(COLUMN),
        b' ',
    );
}

/// Writes callers' lines. What they say of each place is formatted once.
#[derive(Default)]
pub struct Callers(FxHashMap<Key, Known>);

/// The process, the binary, the address, and whether the caller goes on there.
type Key = (SpaceId, Option<BinaryId>, Option<BinaryAddress>, bool);

struct Known {
    /// Its run-time address in each mapping that holds it, and when that mapping was there.
    ips: Vec<(Range<Moment>, u64)>,
    names: String,
}

impl Callers {
    pub fn write(
        &mut self,
        context: &ScriptContext<'_>,
        space: SpaceId,
        time: Option<u64>,
        caller: Caller,
        out: &mut Vec<u8>,
    ) {
        let (place, goes_on) = match caller {
            Caller::At(place) => (place, true),
            Caller::In(place) => (place, false),
            Caller::Unknown => (Place::default(), false),
        };
        if self.0.len() > MAX_REMEMBERED_CALLERS {
            self.0.clear();
        }
        let key = (space, place.binary(), place.address(), goes_on);
        let known = self.0.entry(key).or_insert_with(|| {
            let mut names = String::new();
            let text = &mut names;
            Line { text, context }.caller(&place, goes_on);
            let ips = goes_on.then(|| ips(context, space, &place)).flatten();
            let ips = ips.unwrap_or_default();
            Known { ips, names }
        });
        let time = time.filter(|_| context.synth.decode.time_source == TimeSource::Trace);
        let was_there =
            |(lifetime, _): &&(Range<Moment>, _)| time.is_none_or(|time| lifetime.contains(&time));
        let all = known.ips.iter();
        let ip = only_ip(all.clone()).or_else(|| only_ip(all.filter(was_there)));
        _ = writeln!(out, "\t{:16x}{}", ip.unwrap_or(0), known.names);
    }
}

/// The address, if all agree on it.
fn only_ip<'a>(mut ips: impl Iterator<Item = &'a (Range<Moment>, u64)>) -> Option<u64> {
    let &(_, first) = ips.next()?;
    ips.all(|&(_, ip)| ip == first).then_some(first)
}

fn ips(
    context: &ScriptContext<'_>,
    space: SpaceId,
    place: &Place,
) -> Option<Vec<(Range<Moment>, u64)>> {
    let (synth, id) = (context.synth, place.binary()?);
    let offset = synth.code().binary(id).offset(place.address()?)?;
    let spaces = synth.recording().spaces.iter();
    let spaces = spaces.filter(|it| it.pid.is_none() || Some(it.index) == space);
    let mappings = spaces.flat_map(|space| &space.mappings);
    let mappings = mappings.filter(|it| synth.load_map().looked_for(it.binary) == Some(id));
    let ips = mappings.filter_map(|it| {
        let ip = it.start.0.checked_add(offset.0.checked_sub(it.offset.0)?)?;
        (ip < it.end.0).then_some((it.lifetime.start..it.lifetime.end, ip))
    });
    Some(ips.collect())
}
