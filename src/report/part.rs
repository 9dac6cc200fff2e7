//! The code that `--binary` and `--function` choose.

use std::collections::BTreeSet;
use std::path::Path;

use rustc_hash::FxHashSet;

use crate::dataset::read::name::file_name;
use crate::error::{Error, Result};
use crate::profile::{Binary, Code, Function, Names, Range, Stacks, Text};
use crate::spelling;

/// Fewer digits than these are more likely a name than the start of a build ID.
const SHORTEST_BUILD_ID: usize = 8;
const MAX_LISTED: usize = 10;

/// Code is chosen if it meets one of the values of each kind that is given.
#[derive(Default)]
pub struct CodeChoice {
    pub binaries: Vec<String>,
    pub functions: Vec<String>,
}

/// `None` stands for all.
#[derive(Default)]
pub struct Part {
    binaries: Option<FxHashSet<Text>>,
    functions: Option<Functions>,
}

#[derive(Default)]
struct Functions {
    /// In any build.
    called: FxHashSet<Function>,
    inlined: FxHashSet<Text>,
    names: BTreeSet<String>,
}

impl CodeChoice {
    /// As on the command line.
    pub fn options(&self) -> Vec<String> {
        let binaries = self.binaries.iter().map(|it| format!("--binary {it}"));
        let functions = self.functions.iter().map(|it| format!("--function {it}"));
        binaries.chain(functions).collect()
    }

    /// Looks the names up among what ran in any of `profiles`.
    pub fn part(&self, profiles: &[(&Stacks, &Code)], names: &Names, at: &Path) -> Result<Part> {
        let refuse = |message| Error::usage(format!("{}: {message}", at.display()));
        let mut part = Part::default();
        for typed in &self.binaries {
            let found = binaries(typed, profiles, names).map_err(refuse)?;
            part.binaries.get_or_insert_default().extend(found);
        }
        let mut functions = Functions::default();
        for typed in &self.functions {
            (functions.add(typed, &part, profiles, names)).map_err(refuse)?;
        }
        part.functions = Some(functions).filter(|_| !self.functions.is_empty());
        Ok(part)
    }
}

/// The paths that `typed` means: by their end, by the start of the file's name, or by build ID.
fn binaries(
    typed: &str,
    profiles: &[(&Stacks, &Code)],
    names: &Names,
) -> Result<Vec<Text>, String> {
    let called = profiles
        .iter()
        .flat_map(|it| it.0.functions.keys().copied());
    let built = (profiles.iter()).flat_map(|it| it.1.blocks.by_function().map(|it| it.0));
    let all = BTreeSet::from_iter(called.chain(built).map(|function| function.binary));
    let paths = BTreeSet::from_iter(all.iter().filter_map(|binary| binary.dso));

    let end = Path::new(typed.trim_start_matches("./"));
    let ends_so = |path: &str| !typed.is_empty() && Path::new(path).ends_with(end);
    // `libc` is libc.so.6, but not libcrypto.so.
    let starts_so = |path: &str| {
        (file_name(path).strip_prefix(typed)).is_some_and(|rest| rest.starts_with(".so"))
    };
    for is_meant in [&ends_so as &dyn Fn(&str) -> bool, &starts_so] {
        let found = paths.iter().copied().filter(|&it| is_meant(names.text(it)));
        if let found @ [_, ..] = &Vec::from_iter(found)[..] {
            return Ok(found.to_vec());
        }
    }
    let has_id = |binary: &&Binary| {
        let id = binary.build_id.map_or("", |id| names.text(id));
        typed.len() >= SHORTEST_BUILD_ID && id.starts_with(&typed.to_ascii_lowercase())
    };
    let found = Vec::from_iter(all.iter().filter(has_id).filter_map(|binary| binary.dso));
    let mut other_builds = all.iter().filter(|it| it.build_id.is_some() && !has_id(it));
    if other_builds.any(|it| it.dso.is_some_and(|dso| found.contains(&dso))) {
        return Err(format!(
            "--binary {typed:?} is one of several builds at its path, which a report adds up. \
             Choose its recordings with --recording"
        ));
    }
    if !found.is_empty() {
        return Ok(found);
    }
    let files = || paths.iter().map(|&path| file_name(names.text(path)));
    let listed = Vec::from_iter(files().take(MAX_LISTED).map(|file| format!("{file:?}")));
    let otherwise = match listed.is_empty() {
        true => "No instruction was decoded".to_owned(),
        false => format!("Among those that did: {}", listed.join(", ")),
    };
    let help = spelling::suggestion(file_name(typed), files(), &otherwise);
    Err(format!(
        "no binary that matches --binary {typed:?} ran. {help}"
    ))
}

impl Functions {
    fn add(
        &mut self,
        typed: &str,
        within: &Part,
        profiles: &[(&Stacks, &Code)],
        names: &Names,
    ) -> Result<(), String> {
        let called = profiles
            .iter()
            .flat_map(|it| it.0.functions.keys().copied());
        let called = called.filter(|&function| within.has_binary(function));
        let called = Vec::from_iter(called.map(|it| (it, names.function_name(it))));
        let ranges = profiles.iter().flat_map(|it| &it.1.lines.0);
        let ranges = ranges.filter(|(start, _)| within.has_binary(start.function));
        let frames = ranges.flat_map(|(_, range)| &range.frames);
        let inlined = FxHashSet::from_iter(frames.filter_map(|frame| frame.inlined));

        let called_names = || called.iter().map(|it| it.1.as_str());
        let all = || called_names().chain(inlined.iter().map(|&it| names.text(it)));
        let mut found = BTreeSet::from_iter(spelling::matching(typed, all()));
        if found.is_empty() {
            let help = spelling::suggestion(typed, all(), "See the names with --top 1000");
            return Err(format!(
                "no function that matches --function {typed:?} ran here. {help}"
            ));
        }
        // Where a static C++ function is inlined it has its plain name, and elsewhere its whole one.
        found.extend(
            spelling::matching(typed, called_names())
                .into_iter()
                .filter(|_| {
                    inlined
                        .iter()
                        .any(|&symbol| names.text(symbol) == typed.trim())
                }),
        );
        let is_found = |name: &str| found.contains(name);
        (self.called).extend(called.iter().filter(|it| is_found(&it.1)).map(|it| it.0));
        (self.inlined).extend(inlined.iter().filter(|&&it| is_found(names.text(it))));
        self.names.extend(found.iter().map(|&name| name.to_owned()));
        Ok(())
    }
}

impl Part {
    pub fn is_everything(&self) -> bool {
        self.binaries.is_none() && self.functions.is_none()
    }

    /// Those that `--function` found.
    pub fn function_names(&self) -> Option<&BTreeSet<String>> {
        Some(&self.functions.as_ref()?.names)
    }

    fn has_binary(&self, function: Function) -> bool {
        let dso = function.binary.dso;
        (self.binaries.as_ref()).is_none_or(|chosen| dso.is_some_and(|dso| chosen.contains(&dso)))
    }

    /// Whether it has all of the function.
    pub fn has_function(&self, function: Function) -> bool {
        let is_named = |chosen: &Functions| chosen.called.contains(&function.in_any_build());
        self.has_binary(function) && self.functions.as_ref().is_none_or(is_named)
    }

    /// The index of the range's outermost frame that it has.
    pub fn first_frame(&self, function: Function, range: &Range) -> Option<usize> {
        if self.has_function(function) {
            return Some(0);
        }
        (0..range.frames.len())
            .find(|&index| self.names_inlined(function, range.frames[index].inlined))
    }

    /// Whether `--function` names this function that is inlined in `function`.
    pub fn names_inlined(&self, function: Function, inlined: Option<Text>) -> bool {
        let chosen = self.functions.as_ref().zip(inlined);
        self.has_binary(function) && chosen.is_some_and(|(it, symbol)| it.inlined.contains(&symbol))
    }
}
