//! The pass before decoding that works out how the kernel patched itself.

use super::engine::Engine;
use super::jobs::Job;
use super::pool::Pool;
use super::stop::Stop;
use super::threads::Threads;
use super::timings::Stage;
use super::workers::Workers;
use crate::binary::Binary;
use crate::error::Result;
use crate::flow::{Evidence, Learning, Patches};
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
        let (examiners, mut evidence) = (&Pool::default(), Evidence::default());
        let examine = |segment| examiners.lend(|| learning.examiner(), |it| it.examine(&segment));
        let examined = std::thread::scope(|scope| {
            let input = &recording.name;
            let workers = Workers::new(Threads { scope, input }, self);
            // Every decoder would wait for these at its first leg in the kernel. Reading them now
            // gains 5% on a short recording.
            let names = workers.start(Stage::Describe, job.chain(), |mut outlet| {
                outlet.send(learning.kernel().map(Binary::functions))
            })?;
            workers.map(
                Stage::Learn,
                Engine::window(self.jobs),
                job,
                learning.segments(),
                examine,
                |more, _| {
                    evidence.append(more);
                    Ok(())
                },
            )?;
            job.receive_timed(&names)
        });
        match examined {
            Err(Stop::Failed(error)) => Err(error),
            _ => Ok(Some(learning.finish(evidence))),
        }
    }
}
