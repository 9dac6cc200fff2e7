//! Tests on files built here, and against binutils.

mod oracle;

use std::fs;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::*;
use crate::address::{BinaryAddress, FileOffset};

const RET: [u8; 4] = 0xd65f_03c0u32.to_le_bytes();
const TEXT: FileOffset = FileOffset(0x100);

/// An AArch64 file with a build ID and one `RET`, at `TEXT` and address 0x10100.
fn program(id: [u8; 8]) -> Vec<u8> {
    let mut file = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x03\0\xb7\0\x01\0\0\0".to_vec();
    file.extend([0u64, 64, 0].map(u64::to_le_bytes).concat());
    file.extend(
        [0u16, 0, 64, 56, 2, 64, 0, 0]
            .map(u16::to_le_bytes)
            .concat(),
    );
    let load = [1 | 5 << 32, 0x100, 0x10100, 0, 4, 4, 4];
    let note = [4 | 4 << 32, 176, 0, 0, 24, 24, 4];
    file.extend(
        [load, note]
            .as_flattened()
            .iter()
            .flat_map(|word: &u64| word.to_le_bytes()),
    );
    file.extend([&b"\x04\0\0\0\x08\0\0\0\x03\0\0\0GNU\0"[..], &id].concat());
    file.resize(0x100, 0);
    [file, RET.into()].concat()
}

fn wanted(path: &str, build_id: Option<&[u8]>, role: Role) -> Wanted {
    Wanted {
        path: path.into(),
        build_id: build_id.map(Vec::from),
        role,
    }
}

fn finder(symfs: &Path) -> Binaries {
    let buildid_dir = Some(symfs.join("cache"));
    Binaries::new(SearchPaths {
        symfs: vec![symfs.into()],
        buildid_dir,
        ..SearchPaths::default()
    })
}

fn find(symfs: &Path, wanted: &Wanted) -> Arc<Binary> {
    finder(symfs).find(wanted, &Companions::default())
}

fn put(root: &Path, path: &str, bytes: &[u8]) {
    fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
    fs::write(root.join(path), bytes).unwrap();
}

#[test]
fn another_build_is_passed_over_for_the_cache() {
    let root = tempfile::tempdir().unwrap();
    let padded = [&[1; 8][..], &[0; 12]].concat();
    let app = wanted("/bin/app (deleted)", Some(&padded), Role::User);
    put(root.path(), "bin/app", &program([2; 8]));
    let wrong = find(root.path(), &app);
    assert!(matches!(wrong.status, Status::Wrong(_)) && wrong.code(TEXT).is_empty());

    put(
        root.path(),
        "cache/.build-id/01/01010101010101",
        b"../../elsewhere\n",
    );
    put(root.path(), "cache/elsewhere/elf", &program([1; 8]));
    let right = find(root.path(), &app);
    assert_eq!(right.status, Status::Found { verified: true });
    assert_eq!(
        (right.code(TEXT), right.address(TEXT)),
        (&RET[..], Some(BinaryAddress(0x10100)))
    );
}

#[test]
fn what_is_not_an_arm_file_is_missing_with_its_cause() {
    let root = tempfile::tempdir().unwrap();
    let mut x86 = program([1; 8]);
    x86[18] = 62;
    put(root.path(), "folder/x86", &x86);
    let cases = [
        ("/folder/x86", "not Arm"),
        ("/folder", "regular"),
        ("//anon", "inject --jit"),
    ];
    for (path, cause) in cases {
        let status = &find(root.path(), &wanted(path, None, Role::User)).status;
        assert!(
            matches!(status, Status::Missing(text) if text.contains(cause)),
            "{status:?}"
        );
    }
}

#[test]
fn copies_in_two_archives_share_a_binary_until_it_is_forgotten() {
    fn shared<T: Send + Sync>(value: T) -> T {
        value
    }
    let scratch = crate::scratch::Scratch::default();
    let binaries = shared(finder(scratch.path().unwrap()));
    let [a, b] = [(); 2].map(|()| {
        let root = scratch.folder().unwrap();
        put(root.path(), ".build-id/01/01010101010101", &program([1; 8]));
        let companions = Companions {
            buildid_dirs: vec![root.path().into()],
            ..Companions::default()
        };
        binaries.find(&wanted("/app", Some(&[1; 8]), Role::User), &companions)
    });
    assert!(Arc::ptr_eq(&a, &b) && a.code(TEXT) == RET);
    let weak = Arc::downgrade(&a);
    drop((a, b));
    binaries.forget_unused();
    assert!(weak.upgrade().is_none());
}

#[test]
fn kcore_gives_code_and_kallsyms_names() {
    let root = tempfile::tempdir().unwrap();
    put(root.path(), "kcore", &program([1; 8]));
    put(
        root.path(),
        "kallsyms",
        b"10100 T _stext\n10100 t start\n10100 t probe\t[my_module]\n",
    );
    let companions = Companions {
        kcore_dir: Some(root.path().into()),
        ..Companions::default()
    };
    let kernel = Role::Kernel {
        anchor: Some(("_stext".into(), 0x10100)),
        release: None,
    };
    let module = Role::KernelModule {
        has_no_cortex_a53: false,
        start: 0x10100,
        release: None,
    };
    let cases = [
        ("[kernel.kallsyms]", kernel, 0x10100, "start"),
        ("/my-module.ko.xz", module, 0, "probe"),
    ];
    for (path, role, offset, name) in cases {
        let binary = finder(root.path()).find(&wanted(path, None, role), &companions);
        assert_eq!(binary.code(FileOffset(offset)), RET);
        let function = binary.function_at(binary.address(FileOffset(offset)).unwrap());
        assert_eq!(binary.symbol(function.unwrap()), Some(name));
    }
}

#[test]
fn a_library_is_read_inside_its_apk() {
    let library = program([1; 8]);
    let mut zip = [
        &b"PK\x03\x04"[..],
        &[0; 22],
        b"\x04\0\x1e\0a.so",
        &[0; 30],
        &library,
    ]
    .concat();
    let (size, directory) = (
        (library.len() as u32).to_le_bytes(),
        (zip.len() as u32).to_le_bytes(),
    );
    zip.extend(
        [
            &b"PK\x01\x02"[..],
            &[0; 16],
            &size,
            &size,
            b"\x04\0",
            &[0; 16],
            b"a.so",
        ]
        .concat(),
    );
    zip.extend([&b"PK\x05\x06"[..], &[0; 12], &directory, &[0; 2]].concat());
    let root = tempfile::tempdir().unwrap();
    put(root.path(), "base.apk", &zip);
    let by_name = find(root.path(), &wanted("/base.apk!/a.so", None, Role::User));
    assert_eq!(by_name.code(TEXT), RET);
    let offset = FileOffset(64 + TEXT.0);
    assert_eq!(
        find(
            root.path(),
            &wanted("/base.apk", None, Role::InArchive { offset })
        )
        .code(offset),
        RET
    );
}

#[test]
fn names_are_demangled_as_cxxfilt_does() {
    let name = |symbol| demangle::demangle(symbol).unwrap();
    assert_eq!(name("_ZN1a1bEi@plt"), "a::b(int)@plt");
    assert_eq!(name("_RNvC1a1b"), "a::b");
    assert_eq!(demangle::demangle("f"), None);
}
