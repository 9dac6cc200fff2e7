//! Makes zstd frames: from a page's bytes, from its sequences, or without compression.

use std::cell::RefCell;
use std::ptr::NonNull;

use bytes::Bytes;
use zstd::bulk::Compressor;
use zstd::zstd_safe::compress_bound;
use zstd::zstd_safe::zstd_sys::{self as sys, ZSTD_Sequence, ZSTD_cParameter};

const LEVEL: i32 = 1;
/// Pages below this gain less from compression than it costs to set up.
const MIN_COMPRESSED_BYTES: usize = 64;
/// A shorter match saves nothing.
pub const MIN_MATCH: u32 = 4;
/// The format recommends that decoders take a window of 8 MB ("Window_Descriptor").
pub const WINDOW_BITS: u32 = 23;

pub fn compressed(page: &[u8]) -> Bytes {
    thread_local! {
        static COMPRESSOR: RefCell<Compressor<'static>> =
            RefCell::new(Compressor::new(LEVEL).expect("zstd has this level"));
    }
    if page.len() < MIN_COMPRESSED_BYTES {
        return raw_frame(page).into();
    }
    let frame = COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(page));
    frame
        .expect("zstd has room for any page")
        .into_boxed_slice()
        .into()
}

/// A zstd context that is only ever given sequences, so that its parameters stay as they were set.
struct SequenceContext(NonNull<sys::ZSTD_CCtx>);

impl SequenceContext {
    fn new() -> Self {
        const BLOCK_DELIMITERS: ZSTD_cParameter = ZSTD_cParameter::ZSTD_c_experimentalParam11;
        // SAFETY: the call has no precondition.
        let context = NonNull::new(unsafe { sys::ZSTD_createCCtx() });
        let context = Self(context.expect("there is memory for a zstd context"));
        for (parameter, value) in [
            (ZSTD_cParameter::ZSTD_c_compressionLevel, LEVEL),
            (ZSTD_cParameter::ZSTD_c_windowLog, WINDOW_BITS as i32),
            (ZSTD_cParameter::ZSTD_c_minMatch, MIN_MATCH as i32),
            // The smallest: zstd clears this table for each frame, and does not use it.
            (ZSTD_cParameter::ZSTD_c_hashLog, 6),
            (BLOCK_DELIMITERS, 1),
        ] {
            // SAFETY: the context is live.
            let refused = unsafe {
                sys::ZSTD_isError(sys::ZSTD_CCtx_setParameter(
                    context.0.as_ptr(),
                    parameter,
                    value,
                ))
            };
            assert_eq!(refused, 0, "zstd refuses {parameter:?}");
        }
        context
    }
}

impl Drop for SequenceContext {
    fn drop(&mut self) {
        // SAFETY: nothing else holds the context.
        unsafe { sys::ZSTD_freeCCtx(self.0.as_ptr()) };
    }
}

/// The frame of a page of `len` bytes that `sequences` make of `literals`. `None` if a block does
/// not shrink: zstd would store it raw, and has not got its bytes.
pub fn compressed_sequences(
    sequences: &[ZSTD_Sequence],
    literals: &mut Vec<u8>,
    len: usize,
) -> Option<Bytes> {
    const BYTES_READ_PAST_LITERALS: usize = 8;
    thread_local! {
        static CONTEXT: SequenceContext = SequenceContext::new();
    }
    literals.reserve(BYTES_READ_PAST_LITERALS);
    let mut frame =
        Vec::<u8>::with_capacity(compress_bound(literals.len() + size_of_val(sequences)));
    // SAFETY: the context is live, and each pointer comes with its buffer's length. zstd checks the
    // sequences' lengths against those, follows no offset, and has written as much as it says.
    CONTEXT.with(|context| unsafe {
        let context = context.0.as_ptr();
        sys::ZSTD_CCtx_reset(context, sys::ZSTD_ResetDirective::ZSTD_reset_session_only);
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
        (sys::ZSTD_isError(written) == 0).then(|| {
            frame.set_len(written);
            frame.into_boxed_slice().into()
        })
    })
}

/// A zstd frame, and the length of what it holds.
pub type Frame = (Bytes, usize);

/// A zstd frame that holds `bytes` as they are, so that its length depends on theirs alone. See
/// "Frame Header" and "Blocks" in RFC 8878.
pub fn raw_frame(mut bytes: &[u8]) -> Vec<u8> {
    const MAGIC: u32 = 0xfd2f_b528;
    const ONE_SEGMENT_WITH_32_BIT_SIZE: u8 = 0xa0;
    const MAX_BLOCK_BYTES: usize = 128 << 10;
    let mut frame = MAGIC.to_le_bytes().to_vec();
    frame.push(ONE_SEGMENT_WITH_32_BIT_SIZE);
    frame.extend((bytes.len() as u32).to_le_bytes());
    loop {
        let block;
        (block, bytes) = bytes.split_at(bytes.len().min(MAX_BLOCK_BYTES));
        // The size, the type (0 is raw) and whether it is the last.
        let header = (block.len() as u32) << 3 | u32::from(bytes.is_empty());
        frame.extend_from_slice(&header.to_le_bytes()[..3]);
        frame.extend_from_slice(block);
        if bytes.is_empty() {
            return frame;
        }
    }
}
