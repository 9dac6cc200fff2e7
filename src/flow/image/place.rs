//! An instruction's binary, address in that, and function.

use super::ids::BinaryId;
use crate::address::BinaryAddress;

const ABSENT: u32 = u32::MAX;
/// A `function` that says that there is no address either.
const NO_ADDRESS: u32 = u32::MAX - 1;

/// Three optional values, packed into half the room: a large program has millions of places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    address: BinaryAddress,
    binary: u32,
    function: u32,
}

impl Default for Place {
    fn default() -> Self {
        Self::new(None, None, None)
    }
}

impl Place {
    #[inline]
    pub fn new(
        binary: Option<BinaryId>,
        address: Option<BinaryAddress>,
        function: Option<u32>,
    ) -> Self {
        Self {
            address: address.unwrap_or_default(),
            binary: binary.map_or(ABSENT, |id| id.0),
            function: address.map_or(NO_ADDRESS, |_| function.unwrap_or(ABSENT)),
        }
    }

    #[inline]
    pub fn binary(&self) -> Option<BinaryId> {
        (self.binary != ABSENT).then_some(BinaryId(self.binary))
    }

    #[inline]
    pub fn address(&self) -> Option<BinaryAddress> {
        (self.function != NO_ADDRESS).then_some(self.address)
    }

    /// An index in `Binary::functions`.
    #[inline]
    pub fn function(&self) -> Option<u32> {
        (self.function < NO_ADDRESS).then_some(self.function)
    }
}
