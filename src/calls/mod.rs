//! Questions about single calls, answered from `calls`: how a function's calls are spread, and what
//! one of them did.

mod answer;
mod call;
mod function;
mod one;
mod spread;
mod tree;

pub use answer::{Request, Style};
pub use call::{TABLES, without_calls};
pub use function::{of_function, why_no_calls};
pub use one::of_one;
