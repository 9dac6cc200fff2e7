//! Keeps the writers of a bucket apart, where there is no lock that dies with its holder.
//!
//! A writer puts a *lease*, a small object, and then lists the others. Of two that do so at once,
//! at least one sees the other, and steps back. A holder rewrites its lease every few seconds, so
//! one that stays the same is a killed writer's.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{RecvTimeoutError, Sender, bounded};

use crate::dataset::layout::{self, LEASES};
use crate::dataset::store::Store;
use crate::error::{Error, Result};
use crate::interrupt;

const RENEWAL: Duration = Duration::from_millis(if cfg!(test) { 20 } else { 2_000 });
/// A lease that has not been renewed for this long is removed.
const EXPIRY: Duration = Duration::from_millis(if cfg!(test) { 2_000 } else { 20_000 });
const WHOLE_DATASET: &str = "dataset";

/// Leases of the same name do not exclude each other, since their holders write the same bytes.
/// So a command that is run again after a kill need not wait.
pub enum Purpose<'a> {
    /// To publish a recording, with a hash of what is published.
    Publish(&'a str, u64),
    Remove,
    Migrate,
}

pub struct Lease {
    store: Arc<dyn Store>,
    name: String,
    /// Dropping the sender ends the thread.
    renewal: Option<(Sender<()>, JoinHandle<()>)>,
}

fn random() -> u64 {
    RandomState::new().hash_one(())
}

impl Lease {
    /// Waits for the other holders, but fails if one is long at work on the same recording.
    pub fn take(store: &Arc<dyn Store>, purpose: Purpose<'_>) -> Result<Self> {
        let (scope, version) = match purpose {
            Purpose::Publish(id, version) => (id, version),
            Purpose::Remove => (WHOLE_DATASET, 0),
            Purpose::Migrate => (WHOLE_DATASET, random()),
        };
        let own = format!("{scope}-{version:016x}");
        let excludes = |other: &String| {
            let is_in_scope = other.starts_with(scope) || other.starts_with(WHOLE_DATASET);
            *other != own && (scope == WHOLE_DATASET || is_in_scope)
        };
        loop {
            let lease = Self::put(store, format!("{LEASES}/{own}"))?;
            let rivals = Vec::from_iter(store.list(LEASES)?.into_iter().filter(excludes));
            if rivals.is_empty() {
                return Ok(lease);
            }
            drop(lease);
            for rival in rivals {
                // The holder may be waiting for another recording that this process holds.
                let may_be_waiting = scope != WHOLE_DATASET && rival.starts_with(scope);
                while is_renewed(&**store, &format!("{LEASES}/{rival}"))? {
                    if may_be_waiting {
                        return Err(written_by_another(&**store, scope));
                    }
                }
            }
        }
    }

    fn put(store: &Arc<dyn Store>, name: String) -> Result<Self> {
        let write = {
            let (store, name) = (store.clone(), name.clone());
            move || store.write(&name, &random().to_le_bytes())
        };
        write()?;
        let (sender, receiver) = bounded::<()>(0);
        let renew = move || {
            while receiver.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
                _ = write();
            }
        };
        let thread = thread::Builder::new().name("lease".into()).spawn(renew);
        let no_thread = |cause| Error::output(store.path(&name), cause);
        Ok(Self {
            renewal: Some((sender, thread.map_err(no_thread)?)),
            store: store.clone(),
            name,
        })
    }
}

/// Waits until the lease is renewed, is given up or expires.
fn is_renewed(store: &dyn Store, name: &str) -> Result<bool> {
    let (first, start) = (store.read(name)?, Instant::now());
    while start.elapsed() < EXPIRY {
        if interrupt::requested().is_some() {
            return Err(Error::output(store.path(name), "interrupted"));
        }
        // Two that have stepped back together must not come forward together.
        thread::sleep(RENEWAL / 20 * (1 + random() % 4) as u32);
        match store.read(name)? {
            None => return Ok(false),
            now if now != first => return Ok(true),
            _ => {}
        }
    }
    store.delete(&[name.to_owned()]).map(|()| false)
}

pub fn written_by_another(store: &dyn Store, id: &str) -> Error {
    Error::output(
        store.path(&layout::marker(id)),
        "another process is writing a different version of this recording. Run the command again \
         when that has ended",
    )
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.renewal.take() {
            drop(sender);
            _ = thread.join();
        }
        // If it stays, it expires.
        _ = self.store.delete(std::slice::from_ref(&self.name));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;
    use crate::dataset::store;

    #[test]
    fn only_another_version_of_the_same_recording_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let store = store::open(folder.path()).unwrap();
        let take = |id, version| Lease::take(&store, Purpose::Publish(id, version));
        let held = take("r1", 1).unwrap();
        let refusal = take("r1", 2).err().unwrap().to_string();
        assert!(refusal.contains("another process is writing"), "{refusal}");
        drop((take("r2", 2).unwrap(), take("r1", 1).unwrap(), held));
        drop(take("r1", 2).unwrap());
        assert_eq!(store.list(LEASES).unwrap(), [""; 0]);
    }

    #[test]
    fn migrations_take_turns_and_outlast_a_killed_one() {
        let folder = tempfile::tempdir().unwrap();
        let store = store::open(folder.path()).unwrap();
        store.write(&format!("{LEASES}/dataset-1"), b"x").unwrap();
        let is_held = AtomicBool::new(false);
        crate::parallel::map(&[(); 3], 3, |()| {
            let _lease = Lease::take(&store, Purpose::Migrate).unwrap();
            assert!(!is_held.swap(true, Ordering::SeqCst));
            thread::sleep(3 * RENEWAL);
            is_held.store(false, Ordering::SeqCst);
        });
        assert_eq!(store.list(LEASES).unwrap(), [""; 0]);
    }
}
