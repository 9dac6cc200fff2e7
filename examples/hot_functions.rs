//! Reads a table as Arrow batches: `cargo run --example hot_functions -- examples/demo/perf.data examples/demo/symfs`.

use etm2parquet::arrow_array::cast::AsArray;
use etm2parquet::arrow_array::types::Int64Type;
use etm2parquet::{Options, Recording, Table};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [input, symfs] = &arguments[..] else {
        return Err("usage: hot_functions INPUT SYMFS".into());
    };
    let recording = Recording::open(input, &Options::default().symfs(symfs).summary_only(true))?;
    let mut functions = Vec::new();
    for batch in recording.batches(Table::Symbols)? {
        let batch = batch?;
        let names = batch["symbol"].as_string::<i32>().iter();
        let counts = batch["instructions"].as_primitive::<Int64Type>().values();
        functions.extend(
            counts
                .iter()
                .copied()
                .zip(names.map(|name| name.unwrap_or("(unnamed)").to_owned())),
        );
    }
    functions.sort();
    for (instructions, name) in functions.iter().rev().take(10) {
        println!("{instructions:>12} {name}");
    }
    Ok(())
}
