//! A trace unit's registers by name: those that the user gives, and stand-ins for the others.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::str::FromStr;

use super::config::{Config, Etm3Registers, Etm4Registers};
use super::survey::Survey;
use crate::error::Error;

/// The value of `--raw`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    Etm4,
    Ete,
    Etm3,
    Ptm,
}

/// Those that decoding reads, each with its file in a trace unit's folder in sysfs.
const REGISTERS: [(&str, &str); 11] = [
    ("TRCCONFIGR", "mgmt/trcconfig"),
    ("TRCTRACEIDR", "mgmt/trctraceid"),
    ("TRCDEVARCH", "mgmt/trcdevarch"),
    ("TRCIDR0", "trcidr/trcidr0"),
    ("TRCIDR1", "trcidr/trcidr1"),
    ("TRCIDR2", "trcidr/trcidr2"),
    ("TRCIDR8", "trcidr/trcidr8"),
    ("ETMCR", "mgmt/etmcr"),
    ("ETMTRACEIDR", "mgmt/etmtraceidr"),
    ("ETMCCER", "mgmt/etmccer"),
    ("ETMIDR", "mgmt/etmidr"),
];
/// Other decoders ask for these, so users have them at hand.
const UNUSED: &str = "TRCAUTHSTATUS TRCIDR3 TRCIDR4 TRCIDR5 TRCIDR6 TRCIDR7 TRCIDR9 TRCIDR10 \
                      TRCIDR11 TRCIDR12 TRCIDR13 ETMCCR ETMSCR";

/// `NAME=VALUE`.
#[derive(Clone, Copy, Debug)]
pub struct Register {
    /// `None` for one that decoding does not read.
    name: Option<&'static str>,
    value: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Registers(BTreeMap<&'static str, u32>);

impl Architecture {
    pub const ALL: [Self; 4] = [Self::Etm4, Self::Ete, Self::Etm3, Self::Ptm];

    /// The one whose packets are nearly the same.
    pub fn sibling(self) -> Self {
        match self {
            Self::Etm4 => Self::Ete,
            Self::Ete => Self::Etm4,
            Self::Etm3 => Self::Ptm,
            Self::Ptm => Self::Etm3,
        }
    }

    /// What the names of its registers begin with.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Etm4 | Self::Ete => "TRC",
            Self::Etm3 | Self::Ptm => "ETM",
        }
    }

    /// Every way to lay its packets out that `given` leaves open, the likeliest first. The other
    /// bits are those of a Neoverse N1, a Neoverse N2, a Cortex-A7 and a Cortex-A15.
    pub fn candidates(self, given: &Registers) -> Vec<Config> {
        let all: Vec<_> = match self {
            Self::Etm4 => etm4(0x4100_f442, 0x2000_0088).map(Config::Etm4).collect(),
            Self::Ete => etm4(0x4100_fff0, 0xc000_0088).map(Config::Ete).collect(),
            Self::Etm3 => {
                const ALTERNATIVE_BRANCHES: u32 = 1 << 20;
                let ids = [0x410c_f250, 0x410c_f250 | ALTERNATIVE_BRANCHES];
                ids.into_iter().flat_map(etm3).map(Config::Etm3).collect()
            }
            Self::Ptm => etm3(0x411c_f312).map(Config::Ptm).collect(),
        };
        let mut distinct = Vec::new();
        for mut config in all {
            for (name, register) in config.registers() {
                *register = given.get(name).unwrap_or(*register);
            }
            if !distinct.contains(&config) {
                distinct.push(config);
            }
        }
        distinct
    }
}

fn etm4(trcidr1: u32, trcidr2: u32) -> impl Iterator<Item = Etm4Registers> {
    const TRCIDR0_COMMITS_APART: u32 = 1 << 29;
    const TRCIDR2_VMID_BYTES: u32 = 10;
    [4, 1, 2].into_iter().flat_map(move |vmid_bytes| {
        [TRCIDR0_COMMITS_APART, 0].map(|commits| Etm4Registers {
            trcconfigr: 1,
            trcidr0: 0x0801_8ea1 | commits,
            trcidr1,
            trcidr2: trcidr2 | vmid_bytes << TRCIDR2_VMID_BYTES,
            ..Etm4Registers::default()
        })
    })
}

fn etm3(etmidr: u32) -> impl Iterator<Item = Etm3Registers> {
    const ETMCR_CYCLE_ACCURATE: u32 = 1 << 12;
    const ETMCR_CONTEXT_ID_SIZE: u32 = 14;
    /// Binary of 64 bits, binary of 48, and Gray code of 48.
    const ETMCCER_TIMESTAMPS: [u32; 3] = [3 << 28, 1 << 28, 0];
    let sizes = [0, 3, 1, 2].map(|size| size << ETMCR_CONTEXT_ID_SIZE);
    let controls = sizes.map(|size| [size, size | ETMCR_CYCLE_ACCURATE]);
    controls.into_iter().flatten().flat_map(move |etmcr| {
        ETMCCER_TIMESTAMPS.map(|timestamps| Etm3Registers {
            etmcr,
            etmccer: 0x0440_08f2 | timestamps,
            etmidr,
        })
    })
}

impl Display for Architecture {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(["etm4", "ete", "etm3", "ptm"][*self as usize])
    }
}

impl FromStr for Architecture {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let name = text.trim().to_lowercase().replace("etmv", "etm");
        // Linux says `etm4x`, and a snapshot `ETM3.5`.
        match name.split(['x', '.']).next() {
            Some("etm4") => Ok(Self::Etm4),
            Some("ete") => Ok(Self::Ete),
            Some("etm3") => Ok(Self::Etm3),
            Some("ptm" | "ptm1" | "pft" | "pft1") => Ok(Self::Ptm),
            _ => Err(Error::usage("the protocols are etm4, ete, etm3 and ptm")),
        }
    }
}

impl Register {
    /// `name` may be Arm's or that of the file in sysfs, in either case.
    pub fn new(name: &str, value: u32) -> Result<Self, Error> {
        // A snapshot writes `ETMCR(0x000)`.
        let bare = name.split('(').next().and_then(|it| it.rsplit('/').next());
        let bare = bare.unwrap_or_default().trim();
        let is_it = |other: &str| {
            other
                .rsplit('/')
                .next()
                .is_some_and(|it| it.eq_ignore_ascii_case(bare))
        };
        let known = REGISTERS
            .iter()
            .find(|(name, file)| is_it(name) || is_it(file));
        if known.is_none() && !UNUSED.split(' ').any(is_it) {
            let names = REGISTERS.map(|(name, _)| name).join(", ");
            return Err(Error::usage(format!(
                "{bare:?} is no register that decoding needs. Those are {names}"
            )));
        }
        let name = known.map(|(name, _)| *name);
        Ok(Self { name, value })
    }

    /// A sentence that tells how to give the register of this name.
    pub fn remedy(name: &str) -> String {
        let known = REGISTERS.iter().find(|(known, _)| *known == name);
        let file = known.map_or("", |(_, file)| file);
        format!("Give --register {name}=VALUE, from /sys/bus/coresight/devices/UNIT/{file}")
    }
}

impl FromStr for Register {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // A list that is made of a file's lines may have empty items.
        if text.trim().is_empty() {
            return Ok(Self {
                name: None,
                value: 0,
            });
        }
        // `grep` prints a colon after a file's name.
        let (name, value) = (text.rsplit_once('=').or_else(|| text.rsplit_once(':')))
            .ok_or_else(|| Error::usage("write NAME=VALUE, such as TRCIDR2=0x488"))?;
        let register = Self::new(name, 0)?;
        let number = crate::number::Typed::parse(value)?;
        let value = match register.name {
            // This one is a count.
            Some("TRCIDR8") => number.decimal_by_default()?,
            _ => number.unambiguous()?,
        };
        let value = u32::try_from(value).map_err(|_| Error::usage("a register has 32 bits"))?;
        Ok(Self { value, ..register })
    }
}

impl FromIterator<Register> for Registers {
    fn from_iter<I: IntoIterator<Item = Register>>(all: I) -> Self {
        let mut registers = Self::default();
        all.into_iter().for_each(|one| registers.insert(one));
        registers
    }
}

impl Registers {
    /// Of two with the same name, the later counts.
    pub fn insert(&mut self, Register { name, value }: Register) {
        self.0.extend(name.map(|name| (name, value)));
    }

    pub fn get(&self, name: &str) -> Option<u32> {
        self.0.get(name).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static str, u32)> {
        self.0.iter().map(|(&name, &value)| (name, value))
    }
}

/// An option that changes no packet, so that only the code shows whether it is on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HiddenOption {
    ReturnStack,
    /// `WFI` and `WFE`, or in PTM `DMB` and `DSB`.
    MoreWaypoints,
}

impl Config {
    /// Those that decide most of the packets' layout come first.
    fn registers(&mut self) -> Vec<(&'static str, &mut u32)> {
        match self {
            Self::Etm3(r) | Self::Ptm(r) => vec![
                ("ETMCR", &mut r.etmcr),
                ("ETMIDR", &mut r.etmidr),
                ("ETMCCER", &mut r.etmccer),
            ],
            Self::Etm4(r) | Self::Ete(r) => vec![
                ("TRCIDR0", &mut r.trcidr0),
                ("TRCIDR1", &mut r.trcidr1),
                ("TRCIDR2", &mut r.trcidr2),
                ("TRCIDR8", &mut r.trcidr8),
                ("TRCDEVARCH", &mut r.trcdevarch),
                ("TRCCONFIGR", &mut r.trcconfigr),
            ],
        }
    }

    /// The name of the first register in which the two differ.
    pub fn difference(mut self, mut other: Self) -> Option<&'static str> {
        let mut pairs = self.registers().into_iter().zip(other.registers());
        pairs.find_map(|((name, a), (_, b))| (a != b).then_some(name))
    }

    /// Flips these bits of the register, unless it is among those `given`.
    fn flip(mut self, name: &str, bits: u32, given: &Registers) -> Self {
        for (own, register) in self.registers() {
            if own == name && given.get(name).is_none() {
                *register ^= bits;
            }
        }
        self
    }

    /// With the option the other way, unless the protocol lacks it or `given` settles it.
    pub fn with_other(self, option: HiddenOption, given: &Registers) -> Self {
        match (self, option) {
            (Self::Etm3(_), _) => self,
            (Self::Ptm(_), HiddenOption::ReturnStack) => self.flip("ETMCR", 1 << 29, given),
            (Self::Ptm(_), HiddenOption::MoreWaypoints) => self.flip("ETMCCER", 1 << 24, given),
            (_, HiddenOption::ReturnStack) => self.flip("TRCCONFIGR", 1 << 12, given),
            (_, HiddenOption::MoreWaypoints) => self.flip("TRCIDR2", 1 << 31, given),
        }
    }

    /// One of `Architecture::candidates`, with the options on that its trace shows.
    pub fn completed(self, survey: &Survey, given: &Registers) -> Self {
        let bits = |count: u64, bits: u32| if survey.shows(count) { bits } else { 0 };
        if !self.is_etm4_or_ete() {
            return self.flip("ETMCR", bits(survey.timestamps, 1 << 28), given);
        }
        const CONTEXT_ID: u32 = 1 << 6;
        const VMID_IS_THREAD_ID: u32 = 1 << 7 | 1 << 15;
        let has_wide_vmid =
            matches!(self, Self::Etm4(r) | Self::Ete(r) if r.trcidr2 >> 10 & 0x1f == 4);
        // Linux at EL2 keeps the thread ID where the trace unit reads a VMID of 32 bits.
        let threads = match survey.shows(survey.nonzero_context_ids) {
            false if has_wide_vmid && survey.shows(survey.nonzero_vmids) => VMID_IS_THREAD_ID,
            _ => bits(survey.context_ids, CONTEXT_ID),
        };
        // Trace Info tells of cycle counts and, in ETMv4, of conditional instructions, loads and stores.
        let known = if let Self::Etm4(_) = self { 0x3f } else { 1 };
        let info = survey.trace_info.unwrap_or(0) & known;
        let stated = (info & 1) << 4 | (info >> 1 & 7) << 8 | (info >> 4 & 3) << 1;
        let options = threads | stated | bits(survey.timestamps, 1 << 11);
        self.flip("TRCCONFIGR", options, given).flip(
            "TRCIDR0",
            bits(survey.timestamp_markers, 1 << 23),
            given,
        )
    }
}
