//! An instruction as assembly text, from Capstone.

use capstone::{Arch, Capstone, ExtraMode, Mode};

use super::Isa;

thread_local! {
    /// Armv8 both added and removed AArch32 instructions, so those are tried both ways.
    static DISASSEMBLERS: Vec<(Isa, Capstone)> = [
        (Isa::A64, Arch::ARM64, Mode::Arm, None),
        (Isa::A32, Arch::ARM, Mode::Arm, Some(ExtraMode::V8)),
        (Isa::A32, Arch::ARM, Mode::Arm, None),
        (Isa::T32, Arch::ARM, Mode::Thumb, Some(ExtraMode::V8)),
        (Isa::T32, Arch::ARM, Mode::Thumb, None),
    ]
    .into_iter()
    .filter_map(|(isa, arch, mode, extra)| {
        Some((isa, Capstone::new_raw(arch, mode, extra.into_iter(), None).ok()?))
    })
    .collect();
}

/// The instruction at `address`, which is `code[lead..]`. `code[..lead]` is empty, or begins with
/// the `IT` that gives the instruction its condition. `None` for an encoding that is not known.
pub fn disassemble(isa: Isa, code: &[u8], lead: usize, address: u64) -> Option<String> {
    let text = |capstone: &Capstone, lead: usize, code| {
        let all = capstone.disasm_all(code, address.wrapping_sub(lead as u64));
        let all = all.ok()?;
        let found = all.iter().find(|found| found.address() == address)?;
        let text = format!("{} {}", found.mnemonic()?, found.op_str()?);
        Some(text.trim_end().to_owned())
    };
    DISASSEMBLERS.with(|all| {
        let mut own = all.iter().filter(|(own, _)| *own == isa);
        (own.clone().find_map(|(_, it)| text(it, lead, code)))
            .or_else(|| own.find_map(|(_, it)| text(it, 0, code.get(lead..)?)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_it_gives_its_condition_to_its_own_block_only() {
        // ite eq; moveq r0, #1; movne r0, #2
        let code = [0x0c, 0xbf, 0x01, 0x20, 0x02, 0x20];
        let text = |code, lead| disassemble(Isa::T32, code, lead, 0x1000).unwrap();
        assert_eq!(text(&code, 4), "movne r0, #2");
        assert_eq!(text(&code[..2], 0), "ite eq");
        assert_eq!(text(&code[4..], 0), "movs r0, #2");
    }

    #[test]
    fn an_unknown_encoding_has_no_text() {
        assert_eq!(disassemble(Isa::A64, &[0xff; 4], 0, 0), None);
    }
}
