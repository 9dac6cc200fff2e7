//! What the recorder noted of the machine and the binaries.

use std::time::Duration;

use super::cursor::Cursor;
use super::record::{CpuMode, RecordHeader, build_id};

const BUILD_IDS: u64 = 2;
const HOSTNAME: u64 = 3;
const OS_RELEASE: u64 = 4;
const ARCHITECTURE: u64 = 6;
const CPU_DESCRIPTION: u64 = 8;
const CPU_ID: u64 = 9;
const COMMAND_LINE: u64 = 11;
const EVENT_NAMES: u64 = 12;
const CLOCK_DATA: u64 = 29;
const SIMPLEPERF_FIRST: u64 = 128;
const SIMPLEPERF_META_INFO: u64 = 129;
const SIMPLEPERF_BRANCH_LIST: u64 = 133;
pub const SIMPLEPERF_INITIAL_MAPS: u64 = 134;

#[derive(Debug, Default)]
pub struct Features {
    pub host: Option<String>,
    pub kernel_release: Option<String>,
    /// As `uname -m` prints it.
    pub architecture: Option<String>,
    pub command_line: Option<String>,
    /// The CPU's description, or else its ID, which on Arm is the value of MIDR_EL1.
    pub cpu_model: Option<String>,
    /// From 1970 to the start of the recording.
    pub wall_clock: Option<Duration>,
    pub event_names: Vec<String>,
    pub build_ids: Vec<BuildId>,
    pub simpleperf: bool,
    /// Only simpleperf says.
    pub system_wide: Option<bool>,
    /// simpleperf decoded the trace while it recorded.
    pub branch_list: bool,
}

#[derive(Debug)]
pub struct BuildId {
    pub mode: CpuMode,
    pub path: String,
    pub id: Vec<u8>,
}

impl Features {
    /// `None` if the section is damaged; what came before the damage is kept.
    pub(super) fn add(&mut self, feature: u64, section: &[u8]) -> Option<()> {
        let mut fields = Cursor(section);
        self.simpleperf |= (SIMPLEPERF_FIRST..=SIMPLEPERF_INITIAL_MAPS).contains(&feature);
        match feature {
            BUILD_IDS => {
                while !fields.0.is_empty() {
                    let header = RecordHeader::parse(fields.0)?;
                    self.add_build_id(header.misc, header.body(fields.take(header.size)?)?)?;
                    // perf 6.12.0 to 6.12.5 wrote these after each entry, outside its size.
                    const STRAY_PADDING: &[u8] = &[0; 36];
                    fields.0 = fields.0.strip_prefix(STRAY_PADDING).unwrap_or(fields.0);
                }
            }
            HOSTNAME => self.host = Some(fields.string()?),
            OS_RELEASE => self.kernel_release = Some(fields.string()?),
            ARCHITECTURE => self.architecture = Some(fields.string()?),
            CPU_DESCRIPTION | CPU_ID => {
                let text = Some(fields.string()?).filter(|text| !text.is_empty());
                self.cpu_model = self.cpu_model.take().or(text);
            }
            CLOCK_DATA => {
                let (version, _clock_id, ns) = (fields.u32()?, fields.u32()?, fields.u64()?);
                self.wall_clock = (version == 1 && ns != 0).then(|| Duration::from_nanos(ns));
            }
            COMMAND_LINE => {
                let words: Option<Vec<_>> = (0..fields.u32()?).map(|_| fields.string()).collect();
                self.command_line = Some(words?.join(" "));
            }
            EVENT_NAMES => {
                let (count, attribute_size) = (fields.u32()?, fields.u32()?);
                for _ in 0..count {
                    fields.take(attribute_size as usize)?;
                    let ids = fields.u32()? as usize;
                    self.event_names.push(fields.string()?);
                    fields.take(ids.checked_mul(8)?)?;
                }
            }
            SIMPLEPERF_META_INFO => self.add_meta_info(&String::from_utf8_lossy(section)),
            SIMPLEPERF_BRANCH_LIST => self.branch_list = true,
            _ => {}
        }
        Some(())
    }

    /// Takes an entry of the build-ID table, or a pipe's record of the same shape.
    pub(super) fn add_build_id(&mut self, misc: u16, body: &[u8]) -> Option<()> {
        const MISC_HAS_SIZE: u16 = 1 << 15;
        let mut fields = Cursor(body);
        let (_pid, padded, size) = (fields.i32()?, fields.take(20)?, fields.u8()?);
        fields.take(3)?;
        if let Some(id) = build_id(padded, (misc & MISC_HAS_SIZE != 0).then_some(size)) {
            self.build_ids.push(BuildId {
                mode: CpuMode::of(misc),
                path: String::from_utf8_lossy(fields.name()).into_owned(),
                id: id.to_vec(),
            });
        }
        Some(())
    }

    fn add_meta_info(&mut self, text: &str) {
        let mut words = text.split('\0');
        while let (Some(key), Some(value)) = (words.next(), words.next()) {
            match key {
                "system_wide_collection" => self.system_wide = Some(value == "true"),
                "timestamp" => self.wall_clock = value.parse().ok().map(Duration::from_secs),
                "event_type_info" => {
                    let names = value.lines().filter_map(|line| line.split(',').next());
                    self.event_names = names.map(str::to_owned).collect();
                }
                _ => {}
            }
        }
    }
}
