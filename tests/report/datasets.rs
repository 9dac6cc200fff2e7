//! Which files are read, and what happens when they or the output are not as they should be.

use std::fs::{self, File};
use std::path::Path;

use parquet::arrow::ArrowWriter;
use parquet::file::metadata::KeyValue;

use crate::support::*;

#[test]
fn the_report_needs_none_of_the_tables_that_grow_with_the_trace() {
    let report_and_page = |dataset: &Dataset| {
        let page = format!("{}/_page.html", dataset.path());
        let report = dataset.report(&["--html", &page]);
        (report, fs::read_to_string(page).unwrap())
    };
    let whole = Dataset::demo();
    let expected = report_and_page(&whole);
    let summary = Dataset::new().convert(&[DEMO, DEMO_SYMFS, "--summary-only"]);
    assert!(report_and_page(&summary) == expected);

    for table in ["branches", "instructions", "calls", "events"] {
        fs::remove_dir_all(Path::new(whole.path()).join(table)).unwrap();
    }
    assert!(report_and_page(&whole) == expected);
}

#[test]
fn a_recording_is_chosen_by_path_or_fingerprint() {
    let dataset = Dataset::demo();
    let alone = dataset.report(&[]);
    let file = dataset.file("recordings");
    let prefix = &file.file_name().unwrap().to_str().unwrap()[..10];
    let dataset = dataset.with(spin("spin", 0x1000, 2));
    assert_ne!(dataset.report(&[]), alone);
    assert_eq!(dataset.report(&["--recording", DEMO]), alone);
    assert_eq!(dataset.report(&["--recording", prefix]), alone);
    assert_contains(&dataset.refusal(&["--recording=nil"], 2), "no recording");
    assert_contains(&dataset.refusal(&["--recording="], 2), "several");
}

#[test]
fn an_incomplete_recording_is_left_out() {
    let dataset = Dataset::demo();
    let mark = dataset.file("recordings");
    let dataset = dataset.with(spin("spin", 0x1000, 2));
    fs::remove_file(mark).unwrap();
    assert_eq!(rows(&dataset.report(&[]), "Hot functions").len(), 1);
}

#[test]
fn a_folder_that_is_no_dataset_is_refused() {
    assert_contains(&Dataset::new().refusal(&[], 1), "is not a dataset");
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let dataset = Dataset::demo();
    let file = File::create(dataset.file("recordings")).unwrap();
    let schema = std::sync::Arc::new(arrow_schema::Schema::empty());
    let mut writer = ArrowWriter::try_new(file, schema, None).unwrap();
    let key = "etm2parquet.schema_version".to_owned();
    writer.append_key_value_metadata(KeyValue::new(key, "99".to_owned()));
    writer.close().unwrap();
    assert_contains(&dataset.refusal(&[], 1), "format version 99");
}

#[test]
fn a_foreign_cut_or_missing_file_is_named() {
    let dataset = Dataset::demo();
    let file = dataset.file("stacks");
    let (name, bytes) = (file.to_str().unwrap(), fs::read(&file).unwrap());
    fs::copy(dataset.file("threads"), &file).unwrap();
    assert_contains(&dataset.refusal(&[], 1), &format!("{name}: has no column"));
    fs::write(&file, &bytes[..bytes.len() / 2]).unwrap();
    assert_contains(&dataset.refusal(&[], 1), &format!("{name}: is damaged"));
    fs::remove_file(&file).unwrap();
    assert_contains(&dataset.refusal(&[], 1), &format!("{name}: is missing"));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let dataset = Dataset::demo();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut report = std::process::Command::new(env!("CARGO_BIN_EXE_etm2parquet"));
    let report = report.args(["report", dataset.path()]).stdout(writer);
    let done = report.output().unwrap();
    assert!(done.status.success() && done.stderr.is_empty(), "{done:?}");
}

#[test]
fn a_page_that_cannot_be_written_is_named() {
    let dataset = Dataset::demo();
    let page = format!("{}/absent/page.html", dataset.path());
    assert_contains(&dataset.refusal(&["--html", &page], 1), &page);
}

#[test]
fn the_page_takes_sources_only_from_below_the_source_folder_and_lists_them() {
    let (dataset, folder) = (Dataset::demo(), tempfile::tempdir().unwrap());
    let root = folder.path().canonicalize().unwrap();
    let [secret, inner, page] = ["secret", "project", "page.html"].map(|name| root.join(name));
    fs::write(&secret, "do not share\n".repeat(200)).unwrap();
    fs::create_dir(&inner).unwrap();
    std::os::unix::fs::symlink(&secret, inner.join("demo.c")).unwrap();
    let report = |working_folder: &Path, options: &[&str]| {
        let mut command = command();
        command
            .current_dir(working_folder)
            .args(["report", dataset.path()]);
        let done = command
            .args(options)
            .arg("--html")
            .arg(&page)
            .assert()
            .success();
        let listed = String::from_utf8_lossy(&done.get_output().stdout).into_owned();
        (
            listed,
            fs::read_to_string(&page).unwrap().contains("do not share"),
        )
    };
    for (working_folder, options) in [(&inner, &[][..]), (&root, &["--source-dir=project"])] {
        let (listed, is_embedded) = report(working_folder, options);
        assert!(!is_embedded);
        assert_contains(&listed, "(1 whose code ran are left out)");
    }
    fs::rename(&secret, root.join("demo.c")).unwrap();
    let (listed, is_embedded) = report(&root, &[]);
    assert!(is_embedded);
    assert_contains(&listed, &format!("\n  {}/demo.c\n", root.display()));
}

#[test]
fn a_page_that_does_not_fit_leaves_the_old_one() {
    let (dataset, folder) = (Dataset::demo(), tempfile::tempdir().unwrap());
    let page = folder.path().join("page.html");
    fs::write(&page, "old").unwrap();
    let script = r#"trap '' XFSZ; ulimit -f 8; exec "$0" report "$1" --html "$2""#;
    let mut shell = assert_cmd::Command::new("sh");
    shell.args([
        "-c",
        script,
        env!("CARGO_BIN_EXE_etm2parquet"),
        dataset.path(),
    ]);
    shell.arg(&page).assert().code(1);
    assert_eq!(fs::read_to_string(&page).unwrap(), "old");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}
