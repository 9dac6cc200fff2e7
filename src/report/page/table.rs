//! A table as the page's script takes it.

use serde::Serialize;

use super::links::{Links, Target};
use crate::report::section::{Cell, Format, Section};
use crate::spelling::shortened;

/// How many characters a name has until it is asked for whole.
const NAME_WIDTH: usize = 64;

#[derive(Serialize)]
pub struct Table {
    id: &'static str,
    title: &'static str,
    note: String,
    columns: &'static [(&'static str, Format)],
    rows: Vec<Vec<Value>>,
    left_out: usize,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Value {
    Empty,
    Text(String),
    Integer(i128),
    Real(f64),
    Name(Name),
}

#[derive(Serialize)]
pub struct Name {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    short: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    link: Option<Target>,
}

impl Name {
    pub fn new(text: &str, suffix: &str, link: Option<Target>) -> Self {
        let short = Some(shortened(text, NAME_WIDTH)).filter(|short| short != text);
        Self {
            name: format!("{text}{suffix}"),
            short: short.map(|short| format!("{short}{suffix}")),
            link,
        }
    }
}

impl Table {
    pub fn new(section: &Section, links: &mut Links) -> Self {
        let mut value = |cell: &Cell| match cell {
            Cell::Empty => Value::Empty,
            Cell::New => Value::Text("new".into()),
            Cell::Text(text) => Value::Text(text.clone()),
            &Cell::Integer(number) => Value::Integer(number),
            &Cell::Real(number) => Value::Real(number),
            Cell::Name(name) => {
                let target = name.link.and_then(|link| links.target(link));
                Value::Name(Name::new(&name.text, &name.suffix, target))
            }
        };
        let rows = section.rows.iter();
        Self {
            id: section.id,
            title: section.title,
            note: section.note.clone(),
            columns: section.columns,
            rows: rows
                .map(|row| row.iter().map(&mut value).collect())
                .collect(),
            left_out: section.left_out,
        }
    }
}
