//! The ini files of a snapshot. Keys repeat and their order matters; case and spacing do not.

#[derive(Default)]
pub struct Ini {
    pub sections: Vec<Section>,
}

pub struct Section {
    /// In lower case.
    pub name: String,
    pub entries: Vec<(String, String)>,
}

impl Ini {
    pub fn parse(bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes);
        let mut sections: Vec<Section> = Vec::new();
        for line in text.trim_start_matches('\u{feff}').split(['\n', '\r']) {
            let line = without_comment(line).trim();
            if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                sections.push(Section {
                    name: name.trim().to_lowercase(),
                    entries: Vec::new(),
                });
            } else if let (Some((key, value)), Some(section)) =
                (line.split_once('='), sections.last_mut())
            {
                section
                    .entries
                    .push((unquoted(key).to_owned(), unquoted(value).to_owned()));
            }
        }
        Self { sections }
    }

    /// The entries of every section of that name.
    pub fn entries(&self, section: &str) -> impl Iterator<Item = (&str, &str)> {
        let sections = self
            .sections
            .iter()
            .filter(move |other| other.name == section);
        sections
            .flat_map(|section| &section.entries)
            .map(|(key, value)| (&**key, &**value))
    }

    pub fn get(&self, section: &str, key: &str) -> Option<&str> {
        self.sections
            .iter()
            .filter(|other| other.name == section)
            .find_map(|section| section.get(key))
    }
}

impl Section {
    pub fn get(&self, key: &str) -> Option<&str> {
        let entry = self
            .entries
            .iter()
            .find(|(other, _)| other.eq_ignore_ascii_case(key));
        entry
            .map(|(_, value)| &**value)
            .filter(|value| !value.is_empty())
    }
}

/// `#` begins a comment only at the start of a word, since file names have it too.
fn without_comment(line: &str) -> &str {
    let begins_comment = |&(index, mark): &(usize, &str)| {
        mark == ";"
            || line[..index]
                .chars()
                .next_back()
                .is_none_or(char::is_whitespace)
    };
    line.match_indices([';', '#'])
        .find(begins_comment)
        .map_or(line, |(index, _)| &line[..index])
}

fn unquoted(text: &str) -> &str {
    let text = text.trim();
    text.strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
        .unwrap_or(text)
}

/// The items of a value such as `buffer0, buffer1`.
pub fn list(value: &str) -> impl Iterator<Item = &str> {
    value
        .split(',')
        .map(unquoted)
        .filter(|item| !item.is_empty())
}

/// Reads a decimal number, or a hexadecimal one after `0x`.
pub fn number(key: &str, value: &str) -> Result<u64, String> {
    let parsed = match value.strip_prefix("0x").or(value.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => value.parse(),
    };
    parsed.map_err(|_| {
        format!("{key} is {value:?}, which is no number. Write it like 0x1000 or 4096")
    })
}
