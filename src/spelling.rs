//! Function names as users type them, and as they fit on a line.

use std::borrow::Cow;
use std::collections::BTreeSet;

/// Stands for what [`shortened`] leaves out.
const ELLIPSIS: char = '…';
const MAX_NEAREST: usize = 5;
/// Less similar names than this are no help. The scale is Jaro's, from 0 to 1.
const MIN_SIMILARITY: f64 = 0.7;
/// What compilers append to the name of a part or a specialised copy of a C function.
const CLONES: [&str; 6] = [
    ".cold",
    ".constprop",
    ".isra",
    ".llvm",
    ".lto_priv",
    ".part",
];
/// The operators that hold a bracket. A longer one comes before its start.
const OPERATORS: [&str; 13] = [
    "()", "[]", "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "<", ">",
];

/// The names that `typed` means, sorted and distinct. Overloads and a template's instances are
/// several.
///
/// The first of these that finds any decides: the whole name; the name without its return type,
/// parameters or template arguments; the same without leading namespaces. Spaces do not count, and
/// a name may be given as [`shortened`] prints it.
pub fn matching<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let wanted = without_spaces(typed);
    let closeness = |name: &str| {
        if name == typed {
            return Some(0);
        }
        if without_spaces(name) == wanted {
            return Some(1);
        }
        let parts = Parts::of(name);
        let forms = [(true, true), (true, false), (false, true), (false, false)];
        let forms = forms.map(|(arguments, parameters)| parts.spelled(arguments, parameters));
        let forms = forms.map(|form| without_spaces(&form));
        let is_tail = |form: &String| {
            (form.strip_suffix(&wanted)).is_some_and(|namespaces| namespaces.ends_with("::"))
        };
        if forms.contains(&wanted) || abbreviates(&wanted, name) {
            Some(2)
        } else {
            forms.iter().any(is_tail).then_some(3)
        }
    };
    let names = BTreeSet::from_iter(names).into_iter();
    let found = Vec::from_iter(names.filter_map(|name| Some((closeness(name)?, name))));
    let best = found.iter().map(|found| found.0).min();
    let best = found.into_iter().filter(|found| Some(found.0) == best);
    best.map(|found| found.1).collect()
}

/// A few names that `typed` may be a part or a misspelling of, the likeliest first.
pub fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let typed = Parts::of(typed.trim()).spelled(false, false).to_lowercase();
    let similarity = |name: &str| {
        let bare = Parts::of(name).spelled(false, false).to_lowercase();
        let last = bare.rsplit("::").next().unwrap_or(&bare);
        let spelling = strsim::jaro(&typed, &bare).max(strsim::jaro(&typed, last));
        spelling + f64::from(u8::from(bare.contains(&typed)))
    };
    let names = BTreeSet::from_iter(names).into_iter();
    let mut near = Vec::from_iter(names.map(|name| (similarity(name), name)));
    near.retain(|near| near.0 >= MIN_SIMILARITY);
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    near.iter().take(MAX_NEAREST).map(|near| near.1).collect()
}

/// Ends a message about a wrong name: `The nearest: "a", "b"`, or else `otherwise`.
pub fn suggestion<'a>(
    typed: &str,
    names: impl IntoIterator<Item = &'a str>,
    otherwise: &str,
) -> String {
    let quoted = |name| format!("{:?}", shortened(name, 100));
    match Vec::from_iter(nearest(typed, names).into_iter().map(quoted)) {
        near if near.is_empty() => otherwise.to_owned(),
        near => format!("The nearest: {}", near.join(", ")),
    }
}

/// The name in at most `width` characters. First the return type and the template arguments go,
/// then the parameters, then the start.
pub fn shortened(name: &str, width: usize) -> Cow<'_, str> {
    let fits = |text: &str| text.chars().count() <= width;
    if fits(name) {
        return name.into();
    }
    let parts = Parts::of(name);
    let elided = |parameters: bool| {
        String::from_iter(parts.0.iter().map(|&(kind, text)| match kind {
            Kind::Arguments if text.starts_with('<') => "<…>",
            Kind::Parameters if !parameters && text != "()" => "(…)",
            _ => text,
        }))
    };
    let short = Some(elided(true)).filter(|text| fits(text));
    let short = short.unwrap_or_else(|| elided(false));
    if fits(&short) {
        return short.into();
    }
    let excess = short.chars().count() + 1 - width;
    String::from_iter([ELLIPSIS].into_iter().chain(short.chars().skip(excess))).into()
}

fn without_spaces(text: &str) -> String {
    text.split_whitespace().collect()
}

/// Whether `wanted` has an ellipsis, and is `name` as it is shortened for some width.
fn abbreviates(wanted: &str, name: &str) -> bool {
    if !wanted.contains(ELLIPSIS) {
        return false;
    }
    let end = wanted.strip_prefix(ELLIPSIS).filter(|end| !end.is_empty());
    let mut form = name.to_owned();
    // Each round gives the next shorter form.
    (0..2).any(|_| {
        form = shortened(name, form.chars().count().max(2) - 1).into_owned();
        let form = without_spaces(&form);
        end.map_or(form == wanted, |end| form.ends_with(end))
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Name,
    /// Of a template, in their brackets; or an ABI tag.
    Arguments,
    Parameters,
    /// What follows the parameters: `const`, or a clone's suffix.
    Qualifiers,
}

/// A demangled name without its return type, cut at its outermost brackets.
struct Parts<'a>(Vec<(Kind, &'a str)>);

impl<'a> Parts<'a> {
    fn of(name: &'a str) -> Self {
        let mut parts = Vec::new();
        let (mut start, mut at, mut depth) = (0, 0, 0_usize);
        // The part and the offset in `name` that follow what may be a return type.
        let (mut after_type, mut in_type) = (None, true);
        while let Some(next) = name[at..].chars().next() {
            if let Some(length) = word_with_brackets(&name[at..]) {
                in_type &= depth > 0 || !name[at..].starts_with("operator");
                at += length;
                continue;
            }
            if "<([{".contains(next) {
                if depth == 0 {
                    parts.push((Kind::Name, &name[start..at]));
                    start = at;
                }
                depth += 1;
            }
            at += next.len_utf8();
            if ">)]}".contains(next) && depth > 0 {
                depth -= 1;
                if depth == 0 {
                    let kind = match &name[start..at] {
                        group if group.starts_with('(') => Kind::Parameters,
                        // Rust's `<T as Trait>::f` begins with a bracket.
                        group if group.starts_with('<') && start > 0 => Kind::Arguments,
                        group if group.starts_with("[abi:") => Kind::Arguments,
                        _ => Kind::Name,
                    };
                    in_type &= kind != Kind::Parameters;
                    parts.push((kind, &name[start..at]));
                    start = at;
                }
            } else if next == ' ' && depth == 0 && in_type {
                parts.push((Kind::Name, &name[start..at]));
                (start, after_type) = (at, Some(parts.len()));
            }
        }
        let rest = &name[start..];
        let clone = CLONES.iter().filter_map(|clone| rest.find(clone)).min();
        let (rest, clone) = rest.split_at(clone.unwrap_or(rest.len()));
        parts.extend([(Kind::Name, rest), (Kind::Qualifiers, clone)]);

        if let Some(last) = parts.iter().rposition(|part| part.0 == Kind::Parameters) {
            if !parts[last..].iter().any(|part| part.1.starts_with("::")) {
                (parts[last + 1..].iter_mut()).for_each(|part| part.0 = Kind::Qualifiers);
            }
            // Only a template's symbol states its return type.
            let mut before = parts[..last].iter().rev().filter(|part| !part.1.is_empty());
            if before.next().is_some_and(|part| part.0 == Kind::Arguments) {
                parts.drain(..after_type.unwrap_or(0));
            }
        }
        Self(parts)
    }

    fn spelled(&self, arguments: bool, parameters: bool) -> String {
        let kept = self.0.iter().filter(|part| match part.0 {
            Kind::Name => true,
            Kind::Arguments => arguments,
            Kind::Parameters => parameters,
            Kind::Qualifiers => false,
        });
        kept.map(|part| part.1).collect()
    }
}

/// The length of the word that starts `text`, if brackets or spaces in it are not syntax.
fn word_with_brackets(text: &str) -> Option<usize> {
    if let Some(rest) = text.strip_prefix("operator") {
        let symbol = OPERATORS.iter().find(|symbol| rest.starts_with(**symbol));
        return Some("operator".len() + symbol.map_or(0, |symbol| symbol.len()));
    }
    let mut words = ["(anonymous namespace)", "->"].into_iter();
    words.find(|word| text.starts_with(word)).map(str::len)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIND: &str = "std::pair<int, int> app::Table<std::basic_string<char>, 3>::find<int>\
                        (std::basic_string<char> const&, int) const";
    const NAMES: [&str; 11] = [
        FIND,
        "parse",
        "app::parse(char const*)",
        "app::parse(int)",
        "void work<1>()",
        "void work<2>()",
        "(anonymous namespace)::hash(int)",
        "bool app::operator< <int>(A<int>, A<int>)",
        "app::Less::operator()(int, int) const",
        "inflate.isra.0",
        "<alloc::vec::Vec<T> as core::ops::Drop>::drop",
    ];

    #[test]
    fn a_name_may_be_typed_without_what_is_tedious() {
        let found = |typed| matching(typed, NAMES);
        for typed in ["find", "Table::find", " app::Table::find ", "find<int>"] {
            assert_eq!(found(typed), [FIND], "{typed}");
        }
        assert_eq!(found("parse"), ["parse"]);
        assert_eq!(found("app::parse"), NAMES[2..4]);
        assert_eq!(found("app::parse(char const *)"), [NAMES[2]]);
        assert_eq!(found("work"), NAMES[4..6]);
        assert_eq!(found("work<2>"), [NAMES[5]]);
        let rest = ["hash", "operator<", "Less::operator()", "inflate", "drop"];
        for (typed, name) in rest.into_iter().zip(&NAMES[6..]) {
            assert_eq!(found(typed), [*name]);
        }
        for wrong in ["", "ind", "int", "app", "…"] {
            assert!(found(wrong).is_empty(), "{wrong}");
        }
    }

    #[test]
    fn a_shortened_name_fits_and_still_means_its_function() {
        assert_eq!(shortened(FIND, 200), FIND);
        assert_eq!(
            shortened(FIND, 80),
            "app::Table<…>::find<…>(std::basic_string<char> const&, int) const"
        );
        assert_eq!(shortened(FIND, 40), "app::Table<…>::find<…>(…) const");
        assert_eq!(shortened(FIND, 17), "…find<…>(…) const");
        for width in [80, 40, 17] {
            assert_eq!(matching(&shortened(FIND, width), NAMES), [FIND]);
        }
        for odd in ["é<é((é", ">>é)) é<", "operator", "a b c<>()"] {
            assert!(shortened(odd, 3).chars().count() <= 3);
        }
    }

    #[test]
    fn a_wrong_name_gets_the_nearest() {
        assert_eq!(nearest("Fnid", NAMES), [FIND]);
        assert_eq!(nearest("infl", NAMES)[0], "inflate.isra.0");
        assert_eq!(suggestion("zzz", NAMES, "None"), "None");
    }
}
