//! Adds recordings to a dataset: `cargo run --example convert -- out examples/demo/symfs examples/demo`.

use etm2parquet::{Options, Outcome, convert};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [dataset, symfs, inputs @ ..] = &arguments[..] else {
        return Err("usage: convert DATASET SYMFS INPUT...".into());
    };
    let options = Options::default().symfs(symfs).itrace("bi1000i")?;
    for conversion in convert(inputs, dataset, &options)? {
        let path = conversion.path.display();
        match conversion.outcome {
            Outcome::Converted(totals) => println!("{path}: {} instructions", totals.instructions),
            Outcome::Failed(error) => return Err(error.into()),
            _ => println!("{path}: nothing to do"),
        }
    }
    Ok(())
}
