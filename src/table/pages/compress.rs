//! The ways in which a page becomes a zstd frame.

use std::ffi::c_void;
use std::ptr::NonNull;

use bytes::Bytes;
use zstd::zstd_safe::compress_bound;
use zstd::zstd_safe::zstd_sys::{self as sys, ZSTD_Sequence, ZSTD_cParameter};

const LEVEL: i32 = 1;
/// Pages below this gain less from compression than it costs to set up.
const SMALLEST_COMPRESSED: usize = 64;
/// A shorter match saves nothing.
pub const SHORTEST_REPEAT: u32 = 4;
/// Every decoder takes a window of this size.
pub const WINDOW_BITS: u32 = 23;

struct Compressor {
    context: NonNull<sys::ZSTD_CCtx>,
}

thread_local! {
    static COMPRESSOR: Compressor = Compressor::new();
}

impl Compressor {
    fn new() -> Self {
        const BLOCK_DELIMITERS: ZSTD_cParameter = ZSTD_cParameter::ZSTD_c_experimentalParam11;
        // SAFETY: the context is checked before it is used.
        unsafe {
            let context =
                NonNull::new(sys::ZSTD_createCCtx()).expect("there is memory for a zstd context");
            let set =
                |parameter, value| sys::ZSTD_CCtx_setParameter(context.as_ptr(), parameter, value);
            set(ZSTD_cParameter::ZSTD_c_compressionLevel, LEVEL);
            set(ZSTD_cParameter::ZSTD_c_windowLog, WINDOW_BITS as i32);
            set(ZSTD_cParameter::ZSTD_c_minMatch, SHORTEST_REPEAT as i32);
            // Given sequences, zstd has no use for the table that it clears for each frame.
            set(ZSTD_cParameter::ZSTD_c_hashLog, 6);
            set(BLOCK_DELIMITERS, 1);
            Self { context }
        }
    }

    /// `write` gets the context, a buffer and its length, and gives what zstd does.
    fn frame(
        room: usize,
        write: impl FnOnce(*mut sys::ZSTD_CCtx, *mut c_void, usize) -> usize,
    ) -> Option<Bytes> {
        COMPRESSOR.with(|Self { context }| {
            let mut frame = Vec::<u8>::with_capacity(room);
            // SAFETY: the context is live, and zstd has written as many bytes as it says.
            unsafe {
                sys::ZSTD_CCtx_reset(
                    context.as_ptr(),
                    sys::ZSTD_ResetDirective::ZSTD_reset_session_only,
                );
                let written = write(context.as_ptr(), frame.as_mut_ptr().cast(), room);
                (sys::ZSTD_isError(written) == 0).then(|| {
                    frame.set_len(written);
                    frame.into_boxed_slice().into()
                })
            }
        })
    }
}

impl Drop for Compressor {
    fn drop(&mut self) {
        // SAFETY: nothing else holds the context.
        unsafe { sys::ZSTD_freeCCtx(self.context.as_ptr()) };
    }
}

pub fn compressed(page: &[u8]) -> Bytes {
    if page.len() < SMALLEST_COMPRESSED {
        return stored(page).into();
    }
    // SAFETY: each pointer comes with its buffer's length.
    let write = |context, frame, room| unsafe {
        sys::ZSTD_compressCCtx(
            context,
            frame,
            room,
            page.as_ptr().cast(),
            page.len(),
            LEVEL,
        )
    };
    Compressor::frame(compress_bound(page.len()), write).expect("zstd has room for any page")
}

/// The same for a page of `len` bytes that `sequences` make of `literals`. `None` if a block would
/// grow, which zstd cannot mend without the page.
pub fn compressed_sequences(
    sequences: &[ZSTD_Sequence],
    literals: &mut Vec<u8>,
    len: usize,
) -> Option<Bytes> {
    const BYTES_READ_PAST_LITERALS: usize = 8;
    literals.reserve(BYTES_READ_PAST_LITERALS);
    // SAFETY: each pointer comes with its buffer's length, against which zstd checks the sequences.
    let write = |context, frame, room| unsafe {
        sys::ZSTD_compressSequencesAndLiterals(
            context,
            frame,
            room,
            sequences.as_ptr(),
            sequences.len(),
            literals.as_ptr().cast(),
            literals.len(),
            literals.capacity(),
            len,
        )
    };
    Compressor::frame(
        compress_bound(literals.len() + size_of_val(sequences)),
        write,
    )
}

/// A zstd frame, and the length of what it holds.
pub type Frame = (Bytes, usize);

/// A zstd frame that holds `bytes` as they are, so that its length depends on theirs alone.
pub fn stored(bytes: &[u8]) -> Vec<u8> {
    let mut frame = frame_header(bytes.len());
    put_stored_blocks(bytes, true, &mut frame);
    frame
}

/// A frame of `prefix` and then the content of `frame`, whose blocks need no change for that.
pub fn prefixed(prefix: &[u8], (frame, len): &Frame) -> Frame {
    if prefix.is_empty() {
        return (frame.clone(), *len);
    }
    // SAFETY: the pointer comes with its buffer's length.
    let header = unsafe { sys::ZSTD_frameHeaderSize(frame.as_ptr().cast(), frame.len()) };
    let mut whole = frame_header(prefix.len() + len);
    put_stored_blocks(prefix, false, &mut whole);
    whole.extend_from_slice(&frame[header..]);
    (whole.into(), prefix.len() + len)
}

fn frame_header(len: usize) -> Vec<u8> {
    const MAGIC: u32 = 0xfd2f_b528;
    const ONE_SEGMENT_WITH_32_BIT_SIZE: u8 = 0xa0;
    [
        &MAGIC.to_le_bytes()[..],
        &[ONE_SEGMENT_WITH_32_BIT_SIZE],
        &(len as u32).to_le_bytes(),
    ]
    .concat()
}

fn put_stored_blocks(mut bytes: &[u8], end_frame: bool, frame: &mut Vec<u8>) {
    const LARGEST_BLOCK: usize = 128 << 10;
    loop {
        let block;
        (block, bytes) = bytes.split_at(bytes.len().min(LARGEST_BLOCK));
        let header = (block.len() as u32) << 3 | u32::from(end_frame && bytes.is_empty());
        frame.extend_from_slice(&header.to_le_bytes()[..3]);
        frame.extend_from_slice(block);
        if bytes.is_empty() {
            return;
        }
    }
}
