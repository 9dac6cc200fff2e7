//! `kill -9` at any moment of a command that writes loses nothing and doubles nothing.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use etm2parquet_testkit::random::Random;

use crate::migration::assert_one_schema;
use crate::support::*;

/// A command, and the dataset `out` before and after an undisturbed run of it.
struct Trial {
    place: Place,
    command: &'static str,
    before: State,
    after: State,
    duration: Duration,
}

struct State {
    files: Files,
    /// Each recording's path, and all that `list` and `report` say of it.
    versions: BTreeSet<(String, String)>,
}

impl State {
    fn of(place: &Place) -> Self {
        let list = place.tool("list out --json").exits(0).json();
        let version = |row: &Value| {
            let path = row["path"].as_str().unwrap();
            let report = place.tool(&format!(
                "report out --recording {}",
                row["recording"].as_str().unwrap()
            ));
            (path.to_owned(), format!("{row}{}", report.exits(0).stdout))
        };
        let versions = Vec::from_iter(list.as_array().unwrap().iter().map(version));
        let paths = BTreeSet::from_iter(versions.iter().map(|(path, _)| path));
        assert_eq!(paths.len(), versions.len(), "a recording is there twice");
        Self {
            files: place.files("out"),
            versions: versions.into_iter().collect(),
        }
    }

    fn has(&self, path: &str) -> bool {
        self.versions.iter().any(|(known, _)| known == path)
    }
}

impl Trial {
    /// `prepare` makes `out`. By then, `in/long` is a partial copy; it is whole for `command`.
    fn new(prepare: fn(&Place), command: &'static str) -> Self {
        let (place, long) = (Place::new(), long_recording(50));
        (1..=3).for_each(|rounds| place.write(format!("in/{rounds}"), recording(rounds)));
        place.write("in/long", &long[..long.len() / 2]);
        place.write(format!("stripped{PROGRAM_PATH}"), stripped(&program()));
        prepare(&place);
        place.write("in/long", long);
        place
            .run("in --symfs symfs -o source --label from=source")
            .exits(0);
        let before = State::of(&place);
        let start = Instant::now();
        place.tool(command).exits(0);
        Self {
            duration: start.elapsed(),
            after: State::of(&place),
            before,
            place,
            command,
        }
    }

    fn kill(&self, count: usize) {
        let (mut random, mut span, mut kills) = (Random(count as u64), self.duration, 0);
        while kills < count {
            self.place.restore("out", &self.before.files);
            let mut command = self.place.program(COMMAND);
            let mut child = command.args(self.command.split(' ')).spawn().unwrap();
            std::thread::sleep(span * random.below(1000) as u32 / 1000);
            child.kill().unwrap();
            let status = child.wait().unwrap();
            let was_killed = status.signal() == Some(libc::SIGKILL);
            assert!(was_killed || status.success(), "{status}");
            span = span.mul_f64(if was_killed { 1.05 } else { 0.9 });
            kills += usize::from(was_killed);
            if was_killed {
                self.check();
            }
        }
    }

    fn check(&self) {
        let Self {
            place,
            before,
            after,
            ..
        } = self;
        let now = State::of(place);
        for version in &now.versions {
            assert!(
                before.versions.contains(version) || after.versions.contains(version),
                "{version:?}"
            );
        }
        for (path, _) in &before.versions {
            assert!(now.has(path) || !after.has(path), "{path} is lost");
        }
        assert_one_schema(place);
        place.complete_recordings();
        // A removal that had been decided leaves the next one nothing to choose.
        let is_removed = self.command.starts_with("remove") && now.versions == after.versions;
        place
            .tool(self.command)
            .exits(if is_removed { 2 } else { 0 });
        assert_same(&place.files("out"), &after.files);
    }
}

fn kill_each_command(count: usize) {
    let worse: fn(&Place) =
        |place| _ = place.convert("in/1 in/2 in/long --symfs stripped").exits(0);
    Trial::new(worse, "convert in --symfs symfs -o out").kill(count);
    Trial::new(worse, "remove out --recording in/[1l]*").kill(count);
    Trial::new(worse, "merge source -o out").kill(count);
    Trial::new(
        |place| place.restore("out", &format_1()),
        "convert in/1 -o out",
    )
    .kill(count);
}

#[test]
fn a_few_kills() {
    kill_each_command(2);
}

#[test]
#[ignore = "needs a minute"]
fn two_hundred_kills() {
    kill_each_command(50);
}
