//! Real files, with binutils for the expected values.

use std::process::Command;

use super::*;

fn corpus(path: &str) -> PathBuf {
    Path::new(&std::env::var_os("ETM2PARQUET_CORPUS").expect("ETM2PARQUET_CORPUS is set"))
        .join(path)
}

/// Runs one of the cross tools in `folder`.
fn run(folder: &Path, command: &str) -> String {
    let mut words = command.split(' ');
    let program = format!("aarch64-linux-gnu-{}", words.next().unwrap());
    let output = Command::new(program)
        .args(words)
        .current_dir(folder)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn hex(text: &str) -> BinaryAddress {
    BinaryAddress(u64::from_str_radix(text, 16).unwrap())
}

#[test]
#[ignore = "needs the corpus and binutils-aarch64-linux-gnu"]
fn plt_entries_and_unnamed_functions_are_those_of_binutils() {
    let files = [
        ("symfs", "lib/aarch64-linux-gnu/libc.so.6"),
        ("symfs", "usr/lib/aarch64-linux-gnu/libsqlite3.so.0.8.6"),
        ("simpleperf/symfs", "data/local/tmp/etm/etm_test_loop_small"),
    ];
    for (root, path) in files {
        let root = corpus(root);
        let binary = find(&root, &wanted(&format!("/{path}"), None, Role::User));
        let listing = run(&root, &format!("objdump -d -j .plt {path}"));
        let entries = listing
            .lines()
            .filter_map(|line| line.strip_suffix(">:")?.split_once(" <"));
        let entries: Vec<_> = entries
            .filter(|(_, name)| name.ends_with("@plt") && !name.starts_with('*'))
            .collect();
        assert!(!entries.is_empty());
        for (address, name) in entries {
            let function = binary.function_at(hex(address)).unwrap();
            assert_eq!(binary.functions()[function as usize].address, hex(address));
            assert_eq!(binary.mangled(function), Some(name));
        }
        let frames = run(&root, &format!("objdump -Wf {path}"));
        let starts = frames
            .lines()
            .filter_map(|line| line.split_once("pc=")?.1.split_once(".."));
        let found: Vec<_> = starts
            .map(|(start, _)| binary.function_at(hex(start)))
            .collect();
        assert!(!found.is_empty() && found.iter().all(Option::is_some));
    }
}

#[test]
#[ignore = "needs the corpus"]
fn a_compressed_module_is_laid_out_and_relocated() {
    let module = fs::read(corpus("simpleperf/symfs/vendor/lib/modules/rq_stats.ko")).unwrap();
    let root = tempfile::tempdir().unwrap();
    put(
        root.path(),
        "rq_stats.ko.zst",
        &zstd::encode_all(&module[..], 1).unwrap(),
    );
    let role = Role::KernelModule {
        has_no_cortex_a53: false,
        start: 0xffff_ff99_f589_6000,
        release: None,
    };
    let binary = find(
        root.path(),
        &wanted("/vendor/lib/modules/rq_stats.ko", None, role),
    );
    // The hardware's trace goes from 0x12ec to 0x1140.
    let jump = crate::isa::decode(
        crate::isa::Isa::A64,
        binary.code(FileOffset(0x12ec)),
        0x12ec,
    );
    assert_eq!(jump.unwrap().target.unwrap().0, 0x1140);
    let function = binary.function_at(binary.address(FileOffset(0x1140)).unwrap());
    assert_eq!(binary.symbol(function.unwrap()), Some("wakeup_user"));
    // `readelf -r` has a call to `queue_work_on` at `.text+0x188`.
    assert_eq!(binary.code(FileOffset(0x1140)).len(), 0x188 - 0x140);
}

#[test]
#[ignore = "needs the corpus"]
fn kaslr_is_undone() {
    let role = Role::Kernel {
        anchor: Some(("_text".into(), 0xc020_8000)),
        release: None,
    };
    let binary = find(
        &corpus("wrapped/TC2"),
        &wanted("[kernel.kallsyms]", None, role),
    );
    assert_eq!(
        binary.address(FileOffset(0xc020_8010)),
        Some(BinaryAddress(0xc000_8010))
    );
    assert_eq!(binary.code(FileOffset(0xc020_8000)).len(), 0x50000);
    assert!(binary.functions().is_empty());
}

#[test]
#[ignore = "needs gcc-aarch64-linux-gnu"]
fn lines_in_a_separate_compressed_file_are_those_of_addr2line() {
    let source = "volatile int v;\nstatic inline void inner(int n) {\nif (n > v)\nv = n;\n}\n\
                  static inline void outer(int n) {\ninner(n);\nv++;\n}\n\
                  void discarded(void) {\nouter(v);\n}\nvoid _start(void) {\nouter(v + 1);\n}\n";
    for version in 2..=5 {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        put(root, "a.c", source.as_bytes());
        run(
            root,
            &format!(
                "gcc -O2 -gdwarf-{version} -nostdlib -ffunction-sections -Wl,--gc-sections a.c -o a"
            ),
        );
        run(
            root,
            "objcopy --only-keep-debug --compress-debug-sections a a.dbg",
        );
        run(root, "objcopy --strip-all --add-gnu-debuglink=a.dbg a app");
        assert!(
            find(root, &wanted("/a.dbg", None, Role::User))
                .file()
                .is_none()
        );
        let mut ranges = Vec::new();
        find(root, &wanted("/app", None, Role::User))
            .lines(&mut |range| ranges.push(range.clone()));
        assert!(ranges.iter().any(|range| range.inlined.len() == 2));
        assert_eq!(
            ranges
                .iter()
                .flat_map(|range| &range.conditional_branches)
                .count(),
            1
        );
        for range in ranges {
            let place = |file: &Option<Arc<str>>, line: Option<u32>| {
                format!("{}:{}", file.as_ref().unwrap(), line.unwrap())
            };
            let mut ours = Vec::new();
            let mut inner = place(&range.file, range.line);
            for call in &range.inlined {
                ours.extend([call.symbol.as_deref().unwrap().into(), inner]);
                inner = place(&call.file, call.line);
            }
            ours.extend(["_start".into(), inner]);
            let theirs = run(
                root,
                &format!("addr2line -fie a {:x}", range.addresses.start.0),
            );
            let theirs: Vec<_> = theirs
                .lines()
                .map(|line| line.split(" (").next().unwrap())
                .collect();
            assert_eq!(ours, theirs);
        }
    }
}
