//! Which symbols name a function, and how.

use crate::support::*;

/// The function of each address, where `elf` has a `ret`.
fn functions_at(elf: &Elf, addresses: &[u64]) -> Vec<String> {
    let mut scenario = Scenario::new().library("/lib/a.so", elf, 0);
    for &address in addresses {
        scenario = scenario.trace_on(address).atoms("E").end_fragment();
    }
    let mut names = scenario.convert().branches("kind to_symbol");
    names.retain(|row| row.starts_with("trace_begin"));
    names
        .iter()
        .map(|row| row.replace("trace_begin ", ""))
        .collect()
}

#[test]
fn only_a_symbol_version_is_cut_from_a_name() {
    let names = [
        "memcpy@@GLIBC_2.17",
        "each@/app/orders.rb:3",
        "JS:*parse /app/node_modules/@shop/index.js:1:1",
        "block@main",
    ];
    let addresses = [0x1000, 0x1004, 0x1008, 0x100c];
    let elf = (names.iter().zip(addresses))
        .fold(Elf::aarch64(Kind::Shared), |elf, (name, address)| {
            elf.function(name, address, [RET])
        });
    assert_eq!(
        functions_at(&elf, &addresses),
        ["memcpy", names[1], names[2], names[3]]
    );
}

#[test]
fn a_label_with_no_type_names_the_code_that_no_function_holds() {
    let elf = Elf::aarch64(Kind::Shared)
        .symbol("section_start", 0x1000, 0)
        .function("sized", 0x1000, [RET, RET])
        .symbol("inside", 0x1004, 0)
        .code(0x1008, [RET, RET, RET])
        .symbol("multiply", 0x1008, 0)
        .symbol("$x", 0x100c, 0)
        .symbol("__start_hooks", 0x100c, 0)
        .symbol("divide", 0x1010, 0);
    assert_eq!(
        functions_at(&elf, &[0x1000, 0x1004, 0x1008, 0x100c, 0x1010]),
        ["sized", "sized", "multiply", "multiply", "divide"]
    );
}

#[test]
fn a_debug_file_names_a_library_that_was_moved_after_it_was_split_off() {
    const PRELINKED: u64 = 0x30_0000_1000;
    let library = Elf::aarch64(Kind::Shared).code(PRELINKED, [RET, RET]);
    let symbols = (Elf::aarch64(Kind::Shared).function("first", 0x1000, [RET])).function(
        "second",
        0x1004,
        [RET],
    );
    let mut debug_file = symbols.to_bytes();
    let id = debug_file
        .windows(20)
        .position(|bytes| bytes == symbols.build_id())
        .unwrap();
    debug_file[id..id + 20].copy_from_slice(&library.build_id());
    let output = (Scenario::new().library("/lib/a.so", &library, 0))
        .cache(&library.build_id(), "debug", debug_file)
        .trace_on(PRELINKED + 4)
        .atoms("E")
        .convert();
    assert_eq!(
        output.branches("from_symbol from_function")[1],
        "second 0x3000001004"
    );
}
