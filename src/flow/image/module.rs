//! A stretch of a binary as processes map it, and its code.

use std::sync::Arc;

use super::ids::BinaryId;
use crate::address::{BinaryAddress, FileOffset, RuntimeAddress};
use crate::binary::{Binary, PatchSite, PatchedCode};
use crate::isa::{self, Instruction, Isa};

/// What makes two mappings the same module.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ModuleKey {
    pub binary: Option<BinaryId>,
    pub file_offset: FileOffset,
    pub len: u64,
    pub load_address: LoadAddress,
    pub bytes: ModuleBytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ModuleBytes {
    OfBinary,
    /// Of a kernel as it patched itself. `Code::patch` gives the number.
    Patched(u32),
    /// One form of one patch site.
    Opcode(u32),
    /// None, since the binary has proved to be the wrong one.
    Distrusted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LoadAddress {
    /// At this address for every process.
    Fixed(RuntimeAddress),
    /// Wherever the process has it. The number tells apart two copies in one process.
    PerProcess(u32),
}

pub struct Module {
    pub key: ModuleKey,
    pub binary: Option<Arc<Binary>>,
    /// The code, if the key's bytes are an `Opcode`.
    opcode: Option<[u8; 4]>,
    patched: Option<Arc<PatchedCode>>,
}

impl Module {
    pub(super) fn new(
        key: ModuleKey,
        binary: Option<Arc<Binary>>,
        patched: Option<Arc<PatchedCode>>,
    ) -> Self {
        let opcode = match key.bytes {
            ModuleBytes::Opcode(opcode) => Some(opcode.to_le_bytes()),
            _ => None,
        };
        Self {
            key,
            binary,
            opcode,
            patched,
        }
    }

    fn trusted_binary(&self) -> Option<&Binary> {
        (self.binary.as_deref()).filter(|_| self.key.bytes != ModuleBytes::Distrusted)
    }

    /// The patch site at `offset`, if `code` has a hole there.
    pub fn open_site(&self, offset: u64) -> Option<&PatchSite> {
        let (patched, offset) = (self.patched.as_ref()?, self.file_offset(offset)?.0);
        let site = patched
            .at(offset)
            .is_empty()
            .then(|| self.binary.as_ref()?.patch_site(offset));
        site.flatten()
    }

    /// The code from `offset` on; empty if there is none.
    pub fn code(&self, offset: u64) -> &[u8] {
        let code = || {
            let left = usize::try_from(self.key.len.checked_sub(offset)?).unwrap_or(usize::MAX);
            let code = match (&self.opcode, &self.patched) {
                (Some(opcode), _) => opcode.get(offset as usize..)?,
                (_, Some(patched)) => patched.at(self.file_offset(offset)?.0),
                _ => self.trusted_binary()?.code(self.file_offset(offset)?),
            };
            Some(&code[..code.len().min(left)])
        };
        code().unwrap_or_default()
    }

    #[inline]
    pub fn has_instruction(&self, offset: u64, isa: Isa) -> bool {
        const LONGEST_INSTRUCTION: usize = 4;
        let code = self.code(offset);
        code.len() >= LONGEST_INSTRUCTION || isa::decode(isa, code, offset).is_some()
    }

    pub fn instruction(&self, offset: u64, isa: Isa) -> Option<Instruction> {
        isa::decode(isa, self.code(offset), offset)
    }

    pub fn address(&self, offset: u64) -> Option<BinaryAddress> {
        self.trusted_binary()?.address(self.file_offset(offset)?)
    }

    pub fn file_offset(&self, offset: u64) -> Option<FileOffset> {
        self.key.file_offset.0.checked_add(offset).map(FileOffset)
    }
}
