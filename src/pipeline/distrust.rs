//! A pass that finds the binaries which are not the ones that ran.
//!
//! If no build ID vouches for a binary and the trace contradicts it anywhere, then all its rows are
//! in doubt, the earlier ones too. So it is left out of the next pass.

use std::collections::BTreeSet;

use super::prepare::Prepared;
use super::start::start;
use super::stop::Stop;
use super::threads::Threads;
use super::timings::Stage;
use crate::binary::Status;
use crate::error::Result;
use crate::flow::BinaryId;

/// Whether the pass could find any.
pub(super) fn has_unverified_binaries(prepared: &Prepared<'_>) -> bool {
    let (engine, recording) = (prepared.engine, prepared.recording);
    let is_unverified = |wanted| {
        let binary = recording.find(wanted, &engine.binaries);
        !binary.is_kernel && binary.status == Status::Found { verified: false }
    };
    let has_id = |id: &Option<Vec<u8>>| id.iter().flatten().any(|&byte| byte != 0);
    let mut without_id = recording.binaries.iter().filter(|it| !has_id(&it.build_id));
    !engine.settings.trust_code && without_id.any(is_unverified)
}

/// Adds them to `prepared.distrusted`. `keep_going` can interrupt it.
pub(super) fn distrust(
    prepared: &mut Prepared<'_>,
    keep_going: &(dyn Fn() -> bool + Sync),
) -> Result<()> {
    let (jobs, mut found) = (prepared.engine.job_starter(), BTreeSet::<BinaryId>::new());
    let synth = prepared.context();
    let chain = std::thread::scope(|scope| {
        let input = &prepared.recording.name;
        let started = start(prepared, Threads { scope, input }, &synth, false)?;
        let mut job = jobs.start(Stage::Sequence, prepared.chain);
        let sequenced = started.sequence(&|_| keep_going(), &mut job, |batch, totals, _| {
            totals.keep_only_totals();
            found.extend(&batch.0.decoded.contradicted);
            Ok(())
        });
        match sequenced {
            Err(Stop::Failed(error)) => Err(error),
            _ => Ok(job.finish()),
        }
    })?;
    drop(synth);
    prepared.distrusted.extend(found);
    prepared.chain = chain;
    Ok(())
}
