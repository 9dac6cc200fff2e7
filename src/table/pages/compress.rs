//! The three ways in which a page becomes a zstd frame.

use std::cell::RefCell;
use std::ptr::NonNull;

use bytes::Bytes;
use zstd::zstd_safe::zstd_sys::{self as sys, ZSTD_Sequence, ZSTD_cParameter};

use super::repeats::Repeat;

const LEVEL: i32 = 1;
/// Pages below this gain less from compression than it costs to set up.
const SMALLEST_COMPRESSED: usize = 64;
/// zstd has no shorter match.
pub const SHORTEST_REPEAT: u32 = 4;
/// Every decoder takes a window of this size.
pub const WINDOW_BITS: u32 = 23;

struct Compressor {
    context: NonNull<sys::ZSTD_CCtx>,
    sequences: Vec<ZSTD_Sequence>,
    frame: Vec<u8>,
}

thread_local! {
    static COMPRESSOR: RefCell<Compressor> = RefCell::new(Compressor::new());
}

impl Compressor {
    fn new() -> Self {
        // SAFETY: the context is checked before it is used.
        unsafe {
            let context =
                NonNull::new(sys::ZSTD_createCCtx()).expect("there is memory for a zstd context");
            let set =
                |parameter, value| sys::ZSTD_CCtx_setParameter(context.as_ptr(), parameter, value);
            set(ZSTD_cParameter::ZSTD_c_compressionLevel, LEVEL);
            set(ZSTD_cParameter::ZSTD_c_windowLog, WINDOW_BITS as i32);
            set(ZSTD_cParameter::ZSTD_c_minMatch, SHORTEST_REPEAT as i32);
            Self {
                context,
                sequences: Vec::new(),
                frame: Vec::new(),
            }
        }
    }

    /// With `searched`, zstd is given `sequences` and looks for no matches itself.
    fn compress(&mut self, page: &[u8], searched: bool) -> Bytes {
        self.frame.clear();
        self.frame
            .reserve(zstd::zstd_safe::compress_bound(page.len()));
        let (context, frame, room) = (
            self.context.as_ptr(),
            self.frame.as_mut_ptr().cast(),
            self.frame.capacity(),
        );
        let (source, sequences) = (page.as_ptr().cast(), &self.sequences);
        // SAFETY: each pointer comes with its buffer's length, the sequences lie within the page
        // (see `compressed_with`), and zstd has written as many bytes as it says.
        unsafe {
            let written = match searched {
                true => {
                    sys::ZSTD_CCtx_reset(
                        context,
                        sys::ZSTD_ResetDirective::ZSTD_reset_session_only,
                    );
                    sys::ZSTD_compressSequences(
                        context,
                        frame,
                        room,
                        sequences.as_ptr(),
                        sequences.len(),
                        source,
                        page.len(),
                    )
                }
                false => sys::ZSTD_compressCCtx(context, frame, room, source, page.len(), LEVEL),
            };
            assert!(
                sys::ZSTD_isError(written) == 0,
                "zstd has room for any page"
            );
            self.frame.set_len(written);
        }
        Bytes::copy_from_slice(&self.frame)
    }
}

impl Drop for Compressor {
    fn drop(&mut self) {
        // SAFETY: nothing else holds the context.
        unsafe { sys::ZSTD_freeCCtx(self.context.as_ptr()) };
    }
}

pub fn compressed(page: &[u8]) -> Bytes {
    match page.len() {
        ..SMALLEST_COMPRESSED => stored(page).into(),
        _ => COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(page, false)),
    }
}

/// The same for a page whose `repeats`, counted in bytes, are known.
pub fn compressed_with(page: &[u8], repeats: impl Iterator<Item = Repeat>) -> Bytes {
    COMPRESSOR.with_borrow_mut(|compressor| {
        let mut covered = 0;
        let usable = repeats
            .filter(|repeat| repeat.len >= SHORTEST_REPEAT && repeat.distance >> WINDOW_BITS == 0);
        compressor.sequences.clear();
        compressor
            .sequences
            .extend(usable.map(|Repeat { at, distance, len }| {
                assert!(
                    covered <= at
                        && (1..=at).contains(&distance)
                        && (at + len) as usize <= page.len()
                );
                let literals = at - std::mem::replace(&mut covered, at + len);
                ZSTD_Sequence {
                    offset: distance,
                    litLength: literals,
                    matchLength: len,
                    rep: 0,
                }
            }));

        compressor.compress(page, true)
    })
}

/// `None` if a block would grow, which zstd cannot mend without the page.
pub fn compressed_sequences(
    sequences: &[ZSTD_Sequence],
    literals: &mut Vec<u8>,
    len: usize,
) -> Option<Bytes> {
    literals.reserve(8);
    COMPRESSOR.with_borrow_mut(|Compressor { context, frame, .. }| {
        frame.clear();
        frame.reserve(zstd::zstd_safe::compress_bound(
            literals.len() + 12 * sequences.len(),
        ));
        let context = context.as_ptr();
        // SAFETY: each pointer comes with its buffer's length, and zstd has written as many bytes as it says.
        unsafe {
            sys::ZSTD_CCtx_reset(context, sys::ZSTD_ResetDirective::ZSTD_reset_session_only);
            sys::ZSTD_CCtx_setParameter(context, ZSTD_cParameter::ZSTD_c_experimentalParam11, 1);
            let written = sys::ZSTD_compressSequencesAndLiterals(
                context,
                frame.as_mut_ptr().cast(),
                frame.capacity(),
                sequences.as_ptr(),
                sequences.len(),
                literals.as_ptr().cast(),
                literals.len(),
                literals.capacity(),
                len,
            );
            sys::ZSTD_CCtx_reset(context, sys::ZSTD_ResetDirective::ZSTD_reset_session_only);
            sys::ZSTD_CCtx_setParameter(context, ZSTD_cParameter::ZSTD_c_experimentalParam11, 0);
            (sys::ZSTD_isError(written) == 0).then(|| {
                frame.set_len(written);
                Bytes::copy_from_slice(frame)
            })
        }
    })
}

/// A zstd frame that holds `bytes` as they are, so that its length depends on theirs alone.
pub fn stored(bytes: &[u8]) -> Vec<u8> {
    const MAGIC: u32 = 0xfd2f_b528;
    const ONE_SEGMENT_WITH_32_BIT_SIZE: u8 = 0xa0;
    const LARGEST_BLOCK: usize = 128 << 10;
    let mut frame = [
        &MAGIC.to_le_bytes()[..],
        &[ONE_SEGMENT_WITH_32_BIT_SIZE],
        &(bytes.len() as u32).to_le_bytes(),
    ]
    .concat();
    let mut rest = bytes;
    loop {
        let block;
        (block, rest) = rest.split_at(rest.len().min(LARGEST_BLOCK));
        let header = (block.len() as u32) << 3 | u32::from(rest.is_empty());
        frame.extend_from_slice(&header.to_le_bytes()[..3]);
        frame.extend_from_slice(block);
        if rest.is_empty() {
            return frame;
        }
    }
}
