//! `report` in the terminal. Expected counts are worked out from the traced code.

mod datasets;
mod profile;
mod support;
