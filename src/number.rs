//! Addresses and register values as users type them.

use crate::error::{Error, Result};

/// The ways in which a text can be read.
#[derive(Clone, Copy)]
pub struct Typed {
    hexadecimal: Option<u64>,
    /// `None` if it has `0x`, a letter or a leading zero.
    decimal: Option<u64>,
}

impl Typed {
    pub fn parse(text: &str) -> Result<Self> {
        let digits = text.trim().to_lowercase().replace('_', "");
        let hexadecimal = digits.strip_prefix("0x").unwrap_or(&digits);
        let typed = Self {
            hexadecimal: u64::from_str_radix(hexadecimal, 16).ok(),
            decimal: digits.parse().ok().filter(|_| !digits.starts_with('0')),
        };
        match typed.hexadecimal.or(typed.decimal) {
            Some(_) => Ok(typed),
            None => Err(Error::usage(format!(
                "{text:?} is no number of 64 bits. Write it like 0x1f00"
            ))),
        }
    }

    pub fn decimal_by_default(self) -> Result<u64> {
        self.decimal.map_or_else(|| self.unambiguous(), Ok)
    }

    /// As in `/proc/PID/maps`, unless only the decimal reading is the start of a page.
    pub fn address(self) -> Result<u64> {
        let is_aligned = |address: &u64| address.is_multiple_of(4096);
        match self.hexadecimal {
            Some(it) if is_aligned(&it) || !self.decimal.as_ref().is_some_and(is_aligned) => Ok(it),
            _ => self.unambiguous(),
        }
    }

    pub fn unambiguous(self) -> Result<u64> {
        match (self.hexadecimal, self.decimal) {
            (Some(hexadecimal), Some(decimal)) if hexadecimal != decimal => {
                Err(Error::usage(format!(
                    "{decimal} may be hexadecimal or decimal. Write {hexadecimal:#x} or {decimal:#x}"
                )))
            }
            (hexadecimal, decimal) => Ok(hexadecimal.or(decimal).unwrap_or_default()),
        }
    }
}
