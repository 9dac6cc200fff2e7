//! One server, and the limits on a download from it.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crossbeam_channel::{RecvTimeoutError, Sender, bounded};

use super::http;

/// A server must send this much within each `Limits::patience`.
const MIN_PROGRESS_BYTES: u64 = 100 << 10;
const DEFAULT_PATIENCE: Duration = Duration::from_secs(90);

/// `None` is no limit.
#[derive(Clone, Copy, Default)]
pub struct Limits {
    patience: Option<Duration>,
    time: Option<Duration>,
    bytes: Option<u64>,
}

impl Limits {
    pub fn from_environment() -> Self {
        let number = |name| std::env::var(name).ok()?.trim().parse::<i64>().ok();
        let positive = |number: i64| u64::try_from(number).ok().filter(|&number| number > 0);
        let seconds = |number| positive(number).map(Duration::from_secs);
        Self {
            patience: number("DEBUGINFOD_TIMEOUT").map_or(Some(DEFAULT_PATIENCE), seconds),
            time: number("DEBUGINFOD_MAXTIME").and_then(seconds),
            bytes: number("DEBUGINFOD_MAXSIZE").and_then(positive),
        }
    }
}

pub struct Server {
    /// With no slash at the end.
    url: String,
    /// It is not asked again, so that a batch waits for it only once.
    is_down: AtomicBool,
    first_failure: OnceLock<String>,
}

impl Server {
    /// From the value of `DEBUGINFOD_URLS`.
    pub fn list(urls: &str) -> Vec<Self> {
        let (mut servers, mut needs_signatures) = (Vec::new(), false);
        for word in urls.split_whitespace() {
            // Such a word sets the policy for the URLs after it.
            if let Some(policy) = word.strip_prefix("ima:") {
                needs_signatures = policy == "enforcing";
                continue;
            }
            let scheme = if word.contains("://") { "" } else { "http://" };
            let server = Self {
                url: format!("{scheme}{}", word.trim_end_matches('/')),
                is_down: AtomicBool::new(false),
                first_failure: OnceLock::new(),
            };
            if needs_signatures {
                server.note_failure(io::Error::other("etm2parquet cannot check IMA signatures"));
            }
            servers.push(server);
        }
        servers
    }

    pub fn is_up(&self) -> bool {
        !self.is_down.load(Ordering::Relaxed)
    }

    /// After a fault of one file, the server is still asked for others.
    pub fn note_failure(&self, cause: io::Error) {
        let of_one_file = matches!(
            cause.kind(),
            ErrorKind::InvalidData | ErrorKind::FileTooLarge
        );
        self.is_down.fetch_or(!of_one_file, Ordering::Relaxed);
        self.first_failure.get_or_init(|| cause.to_string());
    }

    /// It ends up in datasets, so it leaves out any password in the URL.
    pub fn failure(&self) -> Option<String> {
        let (_scheme, rest) = self.url.split_once("://")?;
        let host = rest.rsplit('@').next()?.split(['/', '?']).next()?;
        Some(format!(
            "debuginfod at {host} failed: {}",
            self.first_failure.get()?
        ))
    }

    /// Copies a resource to `file`, and says whether the server has it.
    pub fn get(&self, resource: &str, limits: Limits, file: &mut impl Write) -> io::Result<bool> {
        let url = format!("{}/{resource}", self.url);
        // The HTTP client can limit only the whole time, so a thread reads while this one watches.
        let (sender, pieces) = bounded(4);
        std::thread::Builder::new()
            .name("debuginfod".into())
            .spawn(move || {
                if let Err(cause) = send_pieces(&url, &sender) {
                    _ = sender.send(Err(cause));
                }
            })?;
        let started = Instant::now();
        let (mut bytes, mut last_progress) = (0, started);
        loop {
            let deadlines = [(last_progress, limits.patience), (started, limits.time)];
            let deadlines = deadlines.map(|(start, limit)| start.checked_add(limit?));
            let piece = match deadlines.into_iter().flatten().min() {
                Some(deadline) if deadline <= Instant::now() => Err(RecvTimeoutError::Timeout),
                Some(deadline) => pieces.recv_deadline(deadline),
                None => pieces.recv().map_err(RecvTimeoutError::from),
            };
            let piece = match piece {
                Ok(Err(cause)) if cause.kind() == ErrorKind::NotFound => return Ok(false),
                Ok(piece) => piece?,
                Err(RecvTimeoutError::Disconnected) => return Ok(true),
                Err(RecvTimeoutError::Timeout) => {
                    return Err(io::Error::other(
                        "it is too slow for DEBUGINFOD_TIMEOUT or DEBUGINFOD_MAXTIME",
                    ));
                }
            };
            let earlier: u64 = bytes;
            bytes += piece.len() as u64;
            if limits.bytes.is_some_and(|most| bytes > most) {
                let cause = format!("its {resource} is larger than DEBUGINFOD_MAXSIZE");
                return Err(io::Error::new(ErrorKind::FileTooLarge, cause));
            }
            if bytes / MIN_PROGRESS_BYTES > earlier / MIN_PROGRESS_BYTES {
                last_progress = Instant::now();
            }
            file.write_all(&piece)?;
        }
    }
}

/// Goes on to the end of the body, or until nobody listens.
fn send_pieces(url: &str, sender: &Sender<io::Result<Vec<u8>>>) -> io::Result<()> {
    let (mut body, mut buffer) = (http::get(url)?, vec![0; 64 << 10]);
    loop {
        let len = body.read(&mut buffer)?;
        if len == 0 || sender.send(Ok(buffer[..len].to_vec())).is_err() {
            return Ok(());
        }
    }
}
