//! `report` in the terminal. Expected counts are worked out from the traced code.

mod datasets;
mod parts;
mod profile;
mod support;
