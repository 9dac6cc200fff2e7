//! The places that can hold a dataset.

mod folder;
mod interface;
mod lock;
mod prefix;

use std::path::Path;
use std::sync::Arc;

pub use self::folder::write_error;
pub use self::interface::{Lock, Store};
use crate::error::Result;
use crate::s3::Bucket;

pub fn open(location: &Path) -> Result<Arc<dyn Store>> {
    Ok(match Bucket::of(location)? {
        Some(bucket) => Arc::new(prefix::Prefix::new(bucket)),
        None => Arc::new(folder::Folder::new(location)),
    })
}
