//! The memory image: what is known of the code, whichever process or recording runs it (`Code`),
//! and where one recording loaded that code (`LoadMap`).

mod code;
mod ids;
mod leg;
mod load_map;
mod module;
mod place;
mod walk;

pub use code::{Block, Code, LegFacts};
pub use ids::{BinaryId, LegId, ModuleId, ModuleOffset};
pub use leg::{Kind, Leg, Rules, exception_flags, flags};
pub use load_map::{Entered, LoadMap, SpaceId};
pub use module::{LoadAddress, Module, ModuleBytes, ModuleKey};
pub use place::Place;
pub use walk::{Met, Walk};
