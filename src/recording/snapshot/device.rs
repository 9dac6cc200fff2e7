//! What a snapshot's device files describe: cores with their memory, and trace sources.

use super::ini::{self, Ini, Section};
use crate::coresight::{Config, Etm3Registers, Etm4Registers, Registers};

pub struct Device {
    pub name: String,
    pub kind: Kind,
}

pub enum Kind {
    Core(Core),
    /// Its registers are read only if it has trace, since those of an idle source may be absent.
    Source(Ini),
    Other,
}

pub struct Core {
    pub model: String,
    pub dumps: Vec<Dump>,
}

pub struct Dump {
    pub file: String,
    pub address: u64,
    /// Where its bytes begin in the file.
    pub offset: u64,
    /// `None` is the rest of the file.
    pub length: Option<u64>,
}

pub struct Source {
    pub trace_id: Option<u8>,
    /// `None` for a source of something other than instruction trace.
    pub config: Option<Config>,
}

impl Device {
    pub fn parse(ini: Ini) -> Result<Self, String> {
        let name = ini
            .get("device", "name")
            .ok_or("[device] has no name. Add one")?
            .to_owned();
        let kind = match &*ini
            .get("device", "class")
            .unwrap_or_default()
            .to_lowercase()
        {
            "core" => {
                let dumps = ini
                    .sections
                    .iter()
                    .filter(|section| section.name.starts_with("dump"));
                Kind::Core(Core {
                    model: ini.get("device", "type").unwrap_or_default().to_owned(),
                    dumps: dumps.map(Dump::parse).collect::<Result<_, _>>()?,
                })
            }
            "trace_source" => Kind::Source(ini),
            _ => Kind::Other,
        };
        Ok(Self { name, kind })
    }
}

impl Core {
    /// These have their own exceptions and loop instructions.
    pub fn is_m_profile(&self) -> bool {
        let model = self.model.to_lowercase();
        model.starts_with("cortex-m") || model.starts_with("armv") && model.contains("-m")
    }
}

impl Dump {
    fn parse(section: &Section) -> Result<Self, String> {
        let absent = |key| format!("[{}] has no {key}. Add one", section.name);
        let number = |key| {
            section
                .get(key)
                .map(|value| ini::number(key, value))
                .transpose()
        };
        Ok(Self {
            file: section
                .get("file")
                .ok_or_else(|| absent("file"))?
                .to_owned(),
            address: number("address")?.ok_or_else(|| absent("address"))?,
            offset: number("offset")?.unwrap_or(0),
            length: number("length")?.filter(|&length| length != 0),
        })
    }
}

impl Source {
    /// The registers that are `given` overrule the file's, but for the trace ID, which is each
    /// unit's own.
    pub fn parse(ini: &Ini, given: &Registers) -> Result<Self, String> {
        // A key may go on to give the register's number or size, as in `ETMCR(0x000)`.
        let optional = |name: &str| {
            if let Some(value) = given.get(name).filter(|_| !name.ends_with("TRACEIDR")) {
                return Ok(Some(value));
            }
            let is_it = |key: &str| {
                key.split('(')
                    .next()
                    .is_some_and(|key| key.trim().eq_ignore_ascii_case(name))
            };
            let value = ini.entries("regs").find(|(key, _)| is_it(key));
            value
                .map(|(_, value)| ini::number(name, value).map(|value| value as u32))
                .transpose()
        };
        let required = |name: &str| {
            optional(name)?.ok_or_else(|| {
                format!("[regs] lacks {name}, which decoding needs. Add it, or give --register")
            })
        };
        let etm3 = || -> Result<_, String> {
            Ok(Etm3Registers {
                etmcr: required("ETMCR")?,
                etmccer: required("ETMCCER")?,
                etmidr: required("ETMIDR")?,
            })
        };
        let etm4 = || -> Result<_, String> {
            Ok(Etm4Registers {
                trcconfigr: required("TRCCONFIGR")?,
                trcidr0: required("TRCIDR0")?,
                trcidr1: optional("TRCIDR1")?.unwrap_or(0),
                trcidr2: required("TRCIDR2")?,
                trcidr8: optional("TRCIDR8")?.unwrap_or(0),
                trcdevarch: optional("TRCDEVARCH")?.unwrap_or(0),
            })
        };

        let model = ini.get("device", "type").unwrap_or_default();
        let family = model.to_uppercase().replace("ETMV", "ETM");
        let is = |prefix| family.starts_with(prefix);
        let (trace_id, config) = if is("ETM4") {
            (optional("TRCTRACEIDR")?, Some(Config::Etm4(etm4()?)))
        } else if is("ETE") {
            (optional("TRCTRACEIDR")?, Some(Config::Ete(etm4()?)))
        } else if is("ETM3") {
            (optional("ETMTRACEIDR")?, Some(Config::Etm3(etm3()?)))
        } else if is("PTM") || is("PFT") {
            (optional("ETMTRACEIDR")?, Some(Config::Ptm(etm3()?)))
        } else if is("STM") || is("ITM") {
            const TRACE_ID_SHIFT: u32 = 16;
            let control = optional("STMTCSR")?.or(optional("ITMTCR")?);
            (control.map(|control| control >> TRACE_ID_SHIFT), None)
        } else {
            return Err(format!(
                "the trace source's type is {model:?}, and only ETM3, PTM, ETM4 and ETE are \
                 supported. Take it out of [source_buffers]"
            ));
        };
        Ok(Self {
            trace_id: trace_id.map(|id| id as u8 & 0x7f),
            config,
        })
    }
}
