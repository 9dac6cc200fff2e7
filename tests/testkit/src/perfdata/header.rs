//! What describes a recording as a whole: its events, trace units and features.

use super::record::{KERNEL, TRACE_EVENT_ID, TRACKING_EVENT_ID, USER, with_header};
use super::{BuildId, Clock, Setup};
use crate::bytes::Put;
use crate::unit::{Protocol, ThreadId};

pub(super) const ATTRIBUTE_SIZE: u32 = 128;
/// The number that the recorded kernel gave its `cs_etm` driver.
const PMU_TYPE: u32 = 9;

pub(super) struct Event {
    name: &'static str,
    pub id: u64,
    pub attribute: Vec<u8>,
}

pub(super) fn events(setup: &Setup) -> [Event; 2] {
    // As for `perf record -- COMMAND`, which follows the command and its children.
    const DISABLED_INHERIT_ENABLE_ON_EXEC: u64 = 1 | 1 << 1 | 1 << 12;
    const SAMPLE_ID_ALL: u64 = 1 << 18;
    const MMAP_COMM_TASK_MMAP2_EXEC: u64 = 1 << 8 | 1 << 9 | 1 << 13 | 1 << 23 | 1 << 24;
    const IP_TID_CPU_IDENTIFIER: u64 = 1 | 1 << 1 | 1 << 7 | 1 << 16;
    const READ_ID: u64 = 4;

    let event = |name, id, kind, config, flags| {
        let mut attribute = Vec::new();
        attribute.u32(kind).u32(ATTRIBUTE_SIZE).u64(config).u64(1);
        attribute
            .u64(IP_TID_CPU_IDENTIFIER | u64::from(setup.timed) << 2)
            .u64(READ_ID);
        attribute
            .u64(DISABLED_INHERIT_ENABLE_ON_EXEC | SAMPLE_ID_ALL | flags)
            .align(ATTRIBUTE_SIZE as usize);
        Event {
            name,
            id,
            attribute,
        }
    };
    let first = match setup.units.first() {
        None => event("cycles", TRACE_EVENT_ID, 0, 0, 0),
        Some(unit) => {
            let config = u64::from(unit.branch_broadcast) << 8
                | u64::from(unit.cycle_counts) << 12
                | u64::from(unit.thread_id == ThreadId::ContextId) << 14
                | u64::from(unit.thread_id == ThreadId::Vmid) << 15
                | u64::from(unit.timestamps) << 28
                | u64::from(unit.return_stack) << 29;
            event(
                "cs_etm//",
                TRACE_EVENT_ID,
                PMU_TYPE,
                setup.config.unwrap_or(config),
                0,
            )
        }
    };
    [
        first,
        event(
            "dummy:u",
            TRACKING_EVENT_ID,
            1,
            9,
            MMAP_COMM_TASK_MMAP2_EXEC,
        ),
    ]
}

pub(super) fn time_conversion(clock: Clock) -> Vec<u8> {
    let (cycles, mask) = clock.wrap.unwrap_or_default();
    let mut body = Vec::new();
    body.u64(clock.shift)
        .u64(clock.multiplier)
        .u64(clock.zero)
        .u64(cycles)
        .u64(mask);
    with_header(79, 0, body.u8(1).u8(clock.wrap.is_some().into()).align(8))
}

pub(super) fn auxtrace_info(setup: &Setup) -> Vec<u8> {
    const CORESIGHT: u64 = 3;
    let mut body = Vec::new();
    body.u64(CORESIGHT)
        .u64(setup.version)
        .u32(setup.units.len() as u32)
        .u32(PMU_TYPE);
    body.u64(setup.snapshot.into());
    for unit in &setup.units {
        let (magic, mut registers) = unit.header_block();
        body.u64(magic).u64(unit.cpu.into());
        if setup.version > 0 {
            body.u64(registers.len() as u64);
        } else {
            assert_ne!(unit.protocol, Protocol::Ete, "version 0 is older than ETE");
            registers.truncate(7);
        }
        for register in registers {
            body.u64(register.into());
        }
    }
    with_header(70, 0, &body)
}

/// The same bytes serve in the feature section and as a pipe's record.
pub(super) fn build_id(build_id: &BuildId) -> Vec<u8> {
    const HAS_SIZE: u16 = 1 << 15;
    let mut id = build_id.id.clone();
    id.align(20).u32(build_id.id.len() as u32);
    let mut path = Vec::new();
    path.c_string(&build_id.path).align(64);
    let mut body = Vec::new();
    body.u32(u32::MAX).bytes(&id).bytes(&path);
    with_header(
        67,
        HAS_SIZE | if build_id.kernel { KERNEL } else { USER },
        &body,
    )
}

fn string(text: &str) -> Vec<u8> {
    let mut padded = Vec::new();
    padded.c_string(text).align(64);
    [&(padded.len() as u32).to_le_bytes()[..], &padded].concat()
}

/// The features that are known before any record is written, by number.
pub(super) fn features(setup: &Setup) -> Vec<(u64, Vec<u8>)> {
    let words = |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect();
    let cpus = setup
        .units
        .iter()
        .map(|unit| unit.cpu + 1)
        .max()
        .unwrap_or(1);
    let events = events(setup);

    let mut command_line: Vec<u8> = words(&[4 + setup.arguments.len() as u32]);
    command_line.extend(
        ["perf", "record", "-e", events[0].name]
            .into_iter()
            .chain(setup.arguments.iter().copied())
            .flat_map(string),
    );
    let mut descriptions: Vec<u8> = words(&[events.len() as u32, ATTRIBUTE_SIZE]);
    for event in &events {
        descriptions
            .bytes(&event.attribute)
            .u32(1)
            .bytes(&string(event.name))
            .u64(event.id);
    }
    let mut drivers: Vec<u8> = words(&[1, PMU_TYPE]);
    drivers.extend(string("cs_etm"));

    let mut features = vec![
        (3, string("emulator")),
        (4, string("6.12.0")),
        (6, string(setup.architecture)),
        (7, words(&[cpus, cpus])),
        (11, command_line),
        (12, descriptions),
        (16, drivers),
    ];
    if setup.compression.is_some() {
        let (version, zstd, level, ratio, buffer_size) = (0, 1, 1, 1, 1 << 20);
        features.push((27, words(&[version, zstd, level, ratio, buffer_size])));
    }
    features
}
