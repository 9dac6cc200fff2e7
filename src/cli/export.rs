//! `export`.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::status::Status;
use crate::dataset::read::Dataset;
use crate::error::Result;
use crate::export::{Format, Request};

const EXAMPLES: &str = "\
Examples:
  etm2parquet export out --format bolt --binary sort -o sort.preagg
  etm2parquet export out --format folded -o - | flamegraph.pl > flame.svg";

/// Write a dataset's profile for a compiler or a profile viewer
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The dataset's folder
    #[arg(value_name = "DIR")]
    dataset: PathBuf,
    /// What to write
    #[arg(long)]
    format: Format,
    /// The file to write, or `-` for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Only this binary: its recorded path, its file name, its build ID, or a path to a copy of it
    #[arg(long, value_name = "BINARY")]
    binary: Option<String>,
    /// Only this recording; may be repeated [default: all, merged by build ID]
    #[arg(long, value_name = "RECORDING")]
    recording: Vec<String>,
}

impl Arguments {
    pub(super) fn run(self) -> Result<Status> {
        let request = Request {
            dataset: &Dataset::open(&self.dataset, &self.recording)?,
            binary: self.binary.as_deref(),
            output: &self.output,
        };
        if self.output == Path::new("-") {
            let output = Path::new("standard output");
            self.stream(&Request { output, ..request }, io::stdout().lock())?;
        } else if fs::metadata(&self.output).is_ok_and(|existing| !existing.is_file()) {
            // A rename would replace a device or a named pipe.
            let file = File::create(&self.output).map_err(|cause| request.write_error(cause))?;
            self.stream(&request, file)?;
        } else {
            self.replace_file(&request)?;
        }
        if let Some(warning) = self.format.warning(&request)? {
            eprintln!("warning: {warning}");
        }
        Ok(Status::Done)
    }

    fn write(&self, request: &Request<'_>, out: impl Write) -> Result<()> {
        let mut out = BufWriter::new(out);
        self.format.write(request, &mut out)?;
        out.flush().map_err(|cause| request.write_error(cause))
    }

    /// A reader that has seen enough is no failure.
    fn stream(&self, request: &Request<'_>, out: impl Write) -> Result<()> {
        let mut pipe = Pipe { out, closed: false };
        let outcome = self.write(request, &mut pipe);
        if pipe.closed { Ok(()) } else { outcome }
    }

    /// Leaves the whole new file, or whatever was there before.
    fn replace_file(&self, request: &Request<'_>) -> Result<()> {
        let failed = |cause| request.write_error(cause);
        // A symbolic link is written through.
        let target = fs::canonicalize(&self.output).unwrap_or_else(|_| self.output.clone());
        let folder = target.parent().unwrap_or(Path::new(""));
        // `create_new` gives the usual permissions, where a temporary file's are private.
        let mut file = tempfile::Builder::new()
            .make_in(folder, |path| File::create_new(path))
            .map_err(failed)?;
        self.write(request, file.as_file_mut())?;
        file.as_file().sync_all().map_err(failed)?;
        file.persist(target).map_err(|cause| failed(cause.error))?;
        Ok(())
    }
}

/// Notes whether a write failed because the reader had gone.
struct Pipe<W> {
    out: W,
    closed: bool,
}

impl<W> Pipe<W> {
    fn watch<T>(&mut self, outcome: io::Result<T>) -> io::Result<T> {
        outcome.inspect_err(|cause| self.closed |= cause.kind() == io::ErrorKind::BrokenPipe)
    }
}

impl<W: Write> Write for Pipe<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let outcome = self.out.write(bytes);
        self.watch(outcome)
    }

    fn flush(&mut self) -> io::Result<()> {
        let outcome = self.out.flush();
        self.watch(outcome)
    }
}
