//! What `convert` prints, and its exit status.

use serde_json::json;

use crate::support::*;

fn place() -> Place {
    let place = Place::new();
    place.write("perf.data", recording(1000));
    place
}

#[track_caller]
fn assert_prints(done: &Done, texts: &[&str]) {
    for text in texts {
        assert!(
            done.stdout.contains(text),
            "no {text:?} in: {}",
            done.stdout
        );
    }
}

#[test]
fn the_summary_gives_rows_and_a_query_and_stderr_stays_empty() {
    let done = place()
        .run("perf.data -o it's --symfs symfs --strict")
        .exits(0);
    let texts = [
        "Converted 1 recording into it's",
        "2,004 instructions: 1,002 branch rows",
        "with no gap",
        r"etm2parquet report 'it'\''s'",
        "FROM 'it''s/symbols/*.parquet'",
    ];
    assert_prints(&done, &texts);
    assert_eq!(done.stderr, "");
}

#[test]
fn the_summary_names_failures_and_the_binaries_that_would_mend_the_gaps() {
    let place = place();
    let done = place.run("perf.data absent -o out --strict").exits(1);
    assert_prints(
        &done,
        &[
            "; 1 failed.",
            "Not decoded: ",
            PROGRAM_PATH,
            "--symfs",
            "Failed: absent",
        ],
    );
    assert_prints(
        &place.run("perf.data -o out --strict").exits(3),
        &["1 skipped"],
    );
    place.run("perf.data -o out").exits(0);
}

#[test]
fn timings_give_each_stage_and_the_longest_chain() {
    let done = place()
        .run("perf.data -o out --symfs symfs --timings")
        .exits(0);
    assert_prints(
        &done,
        &[
            "decode",
            "100.0%",
            "serial share",
            "longest chain",
            "could use",
        ],
    );
}

#[test]
fn json_has_every_field_for_every_outcome() {
    let json = place()
        .convert("perf.data perf.data absent --symfs symfs")
        .exits(1)
        .json();
    let inputs = json["inputs"].as_array().unwrap();
    let fields = |input: &Value| {
        input
            .as_object()
            .unwrap()
            .keys()
            .cloned()
            .collect::<Vec<_>>()
    };
    assert!(
        inputs
            .iter()
            .all(|input| fields(input) == fields(&inputs[0]))
    );
    let column = |field: &str| Value::from_iter(inputs.iter().map(|input| input[field].clone()));
    assert_eq!(
        column("outcome"),
        json!(["converted", "duplicate", "failed"])
    );
    assert_eq!(column("instructions"), json!([2004, null, null]));
    assert_eq!(column("error_kind"), json!([null, null, "input"]));
    assert_eq!(column("missing_binaries"), json!([[], null, null]));

    let manual = include_str!("../../docs/archives.md");
    for field in fields(&json).into_iter().chain(fields(&inputs[0])) {
        assert!(
            manual.contains(&format!("`{field}`")),
            "{field} is not in the manual"
        );
    }
}

#[test]
fn wrong_usage_and_a_file_as_the_dataset_are_refused() {
    let place = place();
    place.run("- - -o out").exits(2);
    place.run("perf.data -o -").exits(2);
    place
        .run("perf.data -o perf.data")
        .exits(1)
        .says("Name a folder with -o");
}

#[test]
fn a_thread_that_cannot_be_started_is_an_error_with_a_remedy() {
    let place = place();
    let mut command = place.command("perf.data -o out --symfs symfs -j1");
    // No address space has room for such a stack.
    let done = command
        .env("RUST_MIN_STACK", (1_u64 << 60).to_string())
        .output()
        .unwrap();
    let message = String::from_utf8_lossy(&done.stderr);
    assert_eq!(done.status.code(), Some(1), "{message}");
    assert!(
        message.contains("cannot start a thread") && message.contains("--jobs"),
        "{message}"
    );
}
