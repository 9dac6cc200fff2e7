//! The report as JSON, for programs.

use serde::Serialize;
use serde::ser::Serializer;

use super::Report;
use super::section::{Cell, Section};

#[derive(Serialize)]
struct Json<'a> {
    title: &'a str,
    summary: &'a [String],
    warning: Option<&'a str>,
    unit: &'static str,
    /// The weight of the chosen threads, of which the tables give shares.
    total: u64,
    #[serde(flatten)]
    tables: Tables<'a>,
}

/// The keys `tables` and `left_out`.
#[derive(Serialize)]
pub struct Tables<'a> {
    tables: Object<&'static str, Vec<Object<String, Value<'a>>>>,
    left_out: Object<&'static str, usize>,
}

/// Keeps the order of its keys.
struct Object<K, V>(Vec<(K, V)>);

struct Value<'a>(&'a Cell);

impl Report {
    pub fn json(&self) -> String {
        let json = Json {
            title: &self.title,
            summary: &self.summary,
            warning: self.warning.as_deref(),
            unit: self.unit.name(),
            total: self.profile.stacks.all.weight,
            tables: Tables::new(&self.sections, self.top),
        };
        serde_json::to_string_pretty(&json).expect("all keys are strings") + "\n"
    }
}

impl<'a> Tables<'a> {
    pub fn new(sections: &'a [Section], top: usize) -> Self {
        Self {
            tables: Object(sections.iter().map(|it| (it.id, rows(it, top))).collect()),
            left_out: Object(sections.iter().map(|it| (it.id, it.first(top).1)).collect()),
        }
    }
}

fn rows(section: &Section, top: usize) -> Vec<Object<String, Value<'_>>> {
    let key = |column: &(&str, _)| column.0.replace('%', "share").replace(' ', "_");
    let rows = section.first(top).0.iter();
    rows.map(|row| {
        Object(
            section
                .columns
                .iter()
                .map(key)
                .zip(row.iter().map(Value))
                .collect(),
        )
    })
    .collect()
}

impl<K: Serialize, V: Serialize> Serialize for Object<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Cell::Empty | Cell::New => serializer.serialize_none(),
            Cell::Text(text) => text.serialize(serializer),
            Cell::Integer(number) => number.serialize(serializer),
            Cell::Real(number) => number.serialize(serializer),
            Cell::Name(name) => format!("{}{}", name.text, name.suffix).serialize(serializer),
        }
    }
}
