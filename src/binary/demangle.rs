//! Turns C++ and Rust symbols into the names that programmers wrote.

use std::fmt;

/// A short symbol can expand exponentially; past this it stays mangled.
const MAX_BYTES: usize = 64 << 10;

/// `None` for a symbol that is not mangled, or not in a way that can be read.
pub fn demangle(symbol: &str) -> Option<String> {
    // The demanglers also take names without the underscore, which may be plain C.
    let symbol = Some(symbol).filter(|it| it.starts_with('_'))?;
    let (name, suffix) = symbol.split_at(symbol.find('@').unwrap_or(symbol.len()));
    Some(rust(name).or_else(|| cpp(name))? + suffix)
}

fn rust(name: &str) -> Option<String> {
    let name = rustc_demangle::try_demangle(name).ok()?;
    let mut text = Bounded::default();
    fmt::write(&mut text, format_args!("{name:#}")).ok()?;
    Some(text.0)
}

fn cpp(name: &str) -> Option<String> {
    // Without the prefix, a C function called `f` would be read as the type `float`.
    let symbol = cpp_demangle::Symbol::new(name.starts_with("_Z").then_some(name)?).ok()?;
    let mut text = Bounded::default();
    symbol
        .structured_demangle(&mut text, &cpp_demangle::DemangleOptions::new())
        .ok()?;
    Some(text.0)
}

struct Bounded(String);

impl Default for Bounded {
    /// With room for most names.
    fn default() -> Self {
        Self(String::with_capacity(512))
    }
}

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_BYTES {
            Err(fmt::Error)
        } else {
            Ok(())
        }
    }
}
