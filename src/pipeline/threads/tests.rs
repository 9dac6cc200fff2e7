use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use etm2parquet_testkit::random::Random;

use super::{Permits, Pool};

/// Counts the threads that are between two waits.
#[derive(Default)]
struct Running {
    now: AtomicUsize,
    most: AtomicUsize,
}

impl Running {
    fn work(&self) {
        self.most
            .fetch_max(self.now.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::yield_now();
        self.now.fetch_sub(1, SeqCst);
    }
}

fn allowed_cores() -> String {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    let line = status
        .lines()
        .find(|line| line.starts_with("Cpus_allowed:"));
    line.unwrap().to_owned()
}

/// Gives tasks of up to 12 results each, reads the first `wanted` results and drops the rest.
fn run(permits: &Permits, threads: usize, seed: u64, running: &Running) {
    let random = &mut Random(seed);
    let counts: Vec<_> = (0..40).map(|_| random.below(13)).collect();
    let expected = (counts.iter().enumerate())
        .flat_map(|(task, &count)| (0..count).map(move |result| (task, result)));
    let wanted = random.pick(&[10, usize::MAX]);
    let results: Vec<_> = permits.scope(|scope| {
        let pool = Pool::new(scope, permits, threads);
        let start = |(task, &count): (usize, &usize)| {
            pool.start(move |outlet| {
                _ = (0..count).try_for_each(|result| {
                    running.work();
                    outlet.send((task, result))
                });
            })
        };
        let tasks: Vec<_> = counts.iter().enumerate().map(start).collect();
        let results = tasks.into_iter().flatten().take(wanted);
        results.inspect(|_| running.work()).collect()
    });
    assert_eq!(results, expected.take(wanted).collect::<Vec<_>>());
}

#[test]
fn pools_that_share_permits_give_results_in_order_and_keep_to_the_count() {
    for (seed, jobs) in (0..).zip([1, 2, 3, 8].repeat(10)) {
        let (permits, running) = (&Permits::new(jobs), &Running::default());
        std::thread::scope(|scope| {
            for threads in [1, jobs, 2 * jobs] {
                scope.spawn(move || run(permits, threads, seed + 100 * threads as u64, running));
            }
        });
        assert!(running.most.load(SeqCst) <= jobs, "seed {seed}");
    }
}

#[test]
fn a_pool_without_a_queue_takes_a_task_only_when_a_thread_is_free() {
    let (permits, finished) = (Permits::new(2), &AtomicUsize::new(0));
    permits.scope(|scope| {
        let pool = Pool::new(scope, &permits, 3).without_queue();
        for started in 1..=200 {
            pool.start::<()>(move |_| _ = finished.fetch_add(1, SeqCst));
            assert!(started - finished.load(SeqCst) <= 3);
        }
    });
    assert_eq!(finished.load(SeqCst), 200);
}

#[test]
fn a_panic_reaches_the_caller_after_the_tasks_behind_it_and_loses_no_permit() {
    let (permits, mut results) = (Permits::new(1), Vec::new());
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        permits.scope(|scope| {
            let pool = Pool::new(scope, &permits, 1);
            let tasks = [
                pool.start(|_| panic!("on purpose")),
                pool.start(|outlet| _ = outlet.send(7)),
            ];
            results.extend(tasks.into_iter().flatten());
        });
    }));
    assert!(outcome.is_err());
    assert_eq!(results, [7]);
    drop(permits.acquire());
}

#[test]
fn a_thread_that_was_steered_may_use_all_its_cores_again() {
    let (permits, allowed) = (Permits::new(2), allowed_cores());
    let seen: Vec<_> = permits.scope(|scope| {
        let pool = Pool::new(scope, &permits, 4);
        let tasks = [(); 50].map(|()| pool.start(|outlet| _ = outlet.send(allowed_cores())));
        let theirs = tasks.into_iter().flatten();
        theirs
            .flat_map(|theirs| [theirs, allowed_cores()])
            .collect()
    });
    assert_eq!(seen, vec![allowed; 100]);
}
