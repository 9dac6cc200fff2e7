//! Names from a trace, made safe for a terminal.

use std::borrow::Cow;

/// A name from a trace, with nothing in it that a terminal obeys or that ends a line.
pub fn printable(name: &str) -> Cow<'_, str> {
    let escaped = |c: char| {
        if c.is_control() {
            c.escape_default().to_string()
        } else {
            c.to_string()
        }
    };
    if name.contains(char::is_control) {
        name.chars().map(escaped).collect()
    } else {
        name.into()
    }
}
