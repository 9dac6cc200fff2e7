//! However a random program's trace is cut, filtered, paused or hidden, each instruction's stack is
//! the true one, or the true one's top with an unknown root.

use crate::support::*;
use etm2parquet_testkit::stacks::{self, Library, Options};

const SEEDS: u64 = 10;
const INSTRUCTIONS: usize = 1000;
const LIBRARIES: [Library; 3] = [Library::Visible, Library::Missing, Library::Filtered];

const WHOLE: Options = Options {
    library: Library::Visible,
    throws: false,
    switches: false,
    cuts: true,
    losses: false,
    pauses: false,
};

/// Calling every stack unknown would be true as well, so they must also hold at least `percent` of
/// the true frames. `ETM2PARQUET_SEEDS` asks for more programs.
fn check(options: Options, percent: usize) {
    let (mut found, mut all) = (0, 0);
    let seeds = std::env::var("ETM2PARQUET_SEEDS").map_or(SEEDS, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let (scenario, truth) = stacks::run(seed, options, INSTRUCTIONS);
        // With `--calls`, every step is taken on the whole stack.
        let calls = if seed % 2 == 0 { "" } else { "--calls" };
        let output = scenario.options("--itrace=i1i").options(calls).convert();
        let (paths, samples) = (output.paths(), output.table("instructions", "ip stack_id"));
        assert_eq!(samples.len(), truth.len(), "seed {seed}: {options:?}");
        let lead_up = |end: usize| {
            let line = |index: usize| {
                let (ip, id) = samples[index].split_once(' ').unwrap();
                format!("{ip} {} in {}\n", paths[id], truth[index].stack.join(";"))
            };
            String::from_iter((end.saturating_sub(40)..=end).map(line))
        };
        for (index, (sample, truth)) in samples.iter().zip(&truth).enumerate() {
            let (ip, id) = sample.split_once(' ').unwrap();
            let (path, whole) = (&paths[id], truth.stack.join(";"));
            let holds = match path.strip_prefix('?') {
                Some(top) => format!(";{whole}").ends_with(top) && options != WHOLE,
                None => *path == whole && truth.stack[0] == "_start",
            };
            assert!(
                holds && ip == format!("{:#x}", truth.address),
                "the last stack is false, with seed {seed} and {options:?}:\n{}",
                lead_up(index)
            );
            found += path.trim_start_matches("?;").split(';').count();
            all += truth.stack.len();
        }
    }
    assert!(
        100 * found >= percent * all,
        "{found} of {all} frames: {options:?}"
    );
}

#[test]
fn a_whole_trace_gives_whole_stacks() {
    check(WHOLE, 100);
}

#[test]
fn exceptions_and_coroutines_leave_most_frames() {
    for (throws, switches) in [(true, false), (false, true), (true, true)] {
        check(
            Options {
                throws,
                switches,
                ..WHOLE
            },
            70,
        );
    }
}

#[test]
fn a_hidden_library_hides_only_the_callers_of_its_callbacks() {
    for library in [Library::Missing, Library::Filtered] {
        check(Options { library, ..WHOLE }, 60);
    }
}

#[test]
fn lost_and_paused_trace_leaves_no_false_frame() {
    for library in LIBRARIES {
        for (losses, pauses) in [(true, false), (false, true)] {
            check(
                Options {
                    library,
                    losses,
                    pauses,
                    ..WHOLE
                },
                25,
            );
        }
    }
}

#[test]
fn all_at_once_leaves_no_false_frame() {
    for library in LIBRARIES {
        let (throws, switches, losses, pauses) = (true, true, true, true);
        check(
            Options {
                library,
                throws,
                switches,
                losses,
                pauses,
                cuts: true,
            },
            25,
        );
    }
}
