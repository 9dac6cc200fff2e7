//! Damaged and absurd input never makes the command panic, hang or lose the rows before it.

mod absurd;
mod command;
mod corpus;
mod layout;
mod random;
