//! The pass before decoding that works out how the kernel patched itself.

use std::sync::Mutex;

use crossbeam_channel::Receiver;

use super::engine::Engine;
use super::jobs::{Job, Timed};
use super::stop::{Flow, Stop};
use super::threads::{Threads, Workers};
use super::timings::{Chain, Stage};
use crate::binary::Binary;
use crate::error::Result;
use crate::flow::{Learning, Patches, Segment};
use crate::recording::Recording;

impl Engine {
    /// `None` if there is nothing to learn, or if the user has said to take the code as it is.
    fn learning<'a>(&'a self, recording: &'a Recording) -> Option<Learning<'a>> {
        let new = || Learning::new(recording, &self.binaries);
        (!self.settings.trust_code).then(new).flatten()
    }

    pub(super) fn learn(
        &self,
        recording: &Recording,
        job: &mut Job<'_>,
    ) -> Result<Option<Patches>> {
        let Some(learning) = &self.learning(recording) else {
            return Ok(None);
        };
        let (jobs, longest) = (self.job_starter(), &Mutex::new(Chain::default()));
        let stage = move |tasks: &Receiver<Timed<(usize, Segment<'_>)>>| {
            let mut examiner = learning.examiner();
            for ((index, segment), chain) in tasks {
                let job = jobs.start(Stage::Learn, chain);
                learning.learn_from(index, &segment, &mut examiner);
                let mut longest = longest.lock().expect("no thread panics with the lock");
                *longest = job.finish().max(*longest);
            }
        };
        let after = job.chain();
        let read: Flow = job.wait(|| {
            std::thread::scope(|scope| {
                let input = &recording.name;
                let threads = Threads { scope, input };
                let learners = Workers::new(threads, "learner", self.jobs, stage);
                // Every decoder would wait for these at its first leg in the kernel. Reading them
                // now gains 5% on a short recording.
                threads.spawn("names", move || {
                    let _job = jobs.start(Stage::Describe, after);
                    _ = learning.kernel().map(Binary::functions);
                })?;
                let job = &mut jobs.start(Stage::Read, after);
                learning.segments().try_for_each(|task| {
                    let chain = job.chain();
                    learners.send_from(job, (task, chain))
                })
            })
        });
        if let Err(Stop::Failed(error)) = read {
            return Err(error);
        }
        job.follow(*longest.lock().expect("no thread panics with the lock"));
        Ok(Some(learning.finish()))
    }
}
