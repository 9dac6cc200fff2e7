//! The recorded events, and the `sample_id` trailer that each puts on its records.

use rustc_hash::FxHashMap;

use super::cursor::Cursor;

const SAMPLE_TID: u64 = 1 << 1;
const SAMPLE_TIME: u64 = 1 << 2;
const SAMPLE_ID: u64 = 1 << 6;
const SAMPLE_CPU: u64 = 1 << 7;
const SAMPLE_STREAM_ID: u64 = 1 << 9;
const SAMPLE_IDENTIFIER: u64 = 1 << 16;
/// A word each, in this order.
const TRAILER_FIELDS: [u64; 6] = [
    SAMPLE_TID,
    SAMPLE_TIME,
    SAMPLE_ID,
    SAMPLE_STREAM_ID,
    SAMPLE_CPU,
    SAMPLE_IDENTIFIER,
];
const FLAG_EXCLUDE_KERNEL: u64 = 1 << 5;
const FLAG_SAMPLE_ID_ALL: u64 = 1 << 18;

/// Who made a record, when and where, as far as its trailer tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub cpu: Option<i32>,
    /// 0 if the recorder made the record up, to describe what was there before it began.
    pub time: Option<u64>,
}

/// The `sample_type` bits that are in a trailer.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Layout(u64);

impl Layout {
    fn size(self) -> usize {
        self.0.count_ones() as usize * 8
    }

    fn has(self, field: u64) -> bool {
        self.0 & field != 0
    }

    /// perf only records events together if this finds the ID in the trailers of them all.
    fn event_id(self, body: &[u8]) -> Option<u64> {
        let words_after = if self.has(SAMPLE_IDENTIFIER) {
            0
        } else if self.has(SAMPLE_ID) {
            usize::from(self.has(SAMPLE_STREAM_ID)) + usize::from(self.has(SAMPLE_CPU))
        } else {
            return None;
        };
        Cursor(&body[body.len().checked_sub(8 * (words_after + 1))?..]).u64()
    }
}

struct Event {
    kind: u32,
    config: u64,
    excludes_kernel: bool,
    layout: Layout,
}

#[derive(Default)]
pub struct Attributes {
    events: Vec<Event>,
    layouts_differ: bool,
    layout_of_id: FxHashMap<u64, Layout>,
    cpu_of_id: FxHashMap<u64, i32>,
}

impl Attributes {
    /// Takes a `perf_event_attr` and the IDs of the events opened with it.
    pub fn add(&mut self, attribute: &[u8], ids: &[u8]) -> Option<()> {
        let mut fields = Cursor(attribute);
        let (kind, _size, config) = (fields.u32()?, fields.u32()?, fields.u64()?);
        let (_period, sample_type) = (fields.u64()?, fields.u64()?);
        let (_read_format, flags) = (fields.u64()?, fields.u64()?);
        let layout = match flags & FLAG_SAMPLE_ID_ALL {
            0 => Layout::default(),
            _ => Layout(sample_type & TRAILER_FIELDS.iter().sum::<u64>()),
        };
        self.layouts_differ |= self
            .events
            .first()
            .is_some_and(|first| first.layout != layout);
        self.layout_of_id
            .extend(Cursor(ids).words().map(|id| (id, layout)));
        self.events.push(Event {
            kind,
            config,
            excludes_kernel: flags & FLAG_EXCLUDE_KERNEL != 0,
            layout,
        });
        Some(())
    }

    /// Takes a pipe's attribute record, in which the IDs follow the attribute.
    pub fn add_from_record(&mut self, body: &[u8]) -> Option<()> {
        let size = Cursor(body.get(4..)?).u32()?;
        let (attribute, ids) = body.split_at_checked(size as usize)?;
        self.add(attribute, ids)
    }

    /// Takes an `ID_INDEX` record. It gives the CPU of records whose trailers leave it out.
    pub fn add_index(&mut self, body: &[u8]) -> Option<()> {
        let mut fields = Cursor(body);
        for _ in 0..fields.u64()? {
            let (id, _index) = (fields.u64()?, fields.u64()?);
            let (cpu, _tid) = (fields.u64()? as i32, fields.u64()?);
            if cpu >= 0 {
                self.cpu_of_id.insert(id, cpu);
            }
        }
        Some(())
    }

    /// Reads the trailer at the end of `rest`, which is what follows a record's fixed fields.
    pub fn origin(&self, rest: &[u8]) -> Origin {
        let first = self
            .events
            .first()
            .map(|event| event.layout)
            .unwrap_or_default();
        let id = first.event_id(rest);
        // Records that the recorder made up have ID 0 and the first event's layout.
        let own = id
            .filter(|_| self.layouts_differ)
            .and_then(|id| self.layout_of_id.get(&id));
        let layout = own.copied().unwrap_or(first);

        let mut origin = Origin {
            time: layout.has(SAMPLE_TIME).then_some(0),
            ..Origin::default()
        };
        let Some(start) = rest.len().checked_sub(layout.size()) else {
            return origin;
        };
        let known = |word: u64| Some(word as i32).filter(|&number| number >= 0);
        let fields = TRAILER_FIELDS
            .into_iter()
            .filter(|&field| layout.has(field));
        for (field, word) in fields.zip(Cursor(&rest[start..]).words()) {
            match field {
                SAMPLE_TID => (origin.pid, origin.tid) = (known(word), known(word >> 32)),
                SAMPLE_TIME if word != u64::MAX => origin.time = Some(word),
                SAMPLE_CPU => origin.cpu = known(word),
                _ => {}
            }
        }
        origin.cpu = origin.cpu.or_else(|| self.cpu_of_id.get(&id?).copied());
        origin
    }

    /// Whether the trace is of user code alone, as with `cs_etm//u`.
    pub fn exclude_kernel(&self) -> bool {
        /// Lower types are perf's generic events, and a trace unit's driver gets one from here on.
        const FIRST_DRIVER: u32 = 6;
        let of_drivers = || self.events.iter().filter(|it| it.kind >= FIRST_DRIVER);
        of_drivers().next().is_some() && of_drivers().all(|event| event.excludes_kernel)
    }

    /// What to call the events in a file that does not name them.
    pub fn names(&self) -> Vec<String> {
        const HARDWARE: u32 = 0;
        const SOFTWARE: u32 = 1;
        let name = |event: &Event| match (event.kind, event.config) {
            (HARDWARE, 0) => "cycles".into(),
            (HARDWARE, 1) => "instructions".into(),
            (SOFTWARE, 0) => "cpu-clock".into(),
            (SOFTWARE, 1) => "task-clock".into(),
            (SOFTWARE, 9) => "dummy".into(),
            (kind, config) => format!("type={kind},config={config:#x}"),
        };
        self.events.iter().map(name).collect()
    }
}
