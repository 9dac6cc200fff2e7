//! Frames with no change of ID, which most are: one vector operation each. That gains 4% on a
//! program that loops, and keeps the reader, which is one thread, from holding up the decoders.

pub const FRAME_BYTES: usize = 16;
pub const DATA_BYTES: usize = FRAME_BYTES - 1;
/// Bit 0 of every even byte.
const ID_BITS: u128 = 0x0001_0001_0001_0001_0001_0001_0001_0001;
/// For each even byte, its bit in the frame's last byte.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
const EXTRA_BITS: [u8; FRAME_BYTES] = [1, 0, 2, 0, 4, 0, 8, 0, 16, 0, 32, 0, 64, 0, 128, 0];

type Frame = [u8; FRAME_BYTES];

pub fn changes_id(frame: &Frame) -> bool {
    u128::from_le_bytes(*frame) & ID_BITS != 0
}

/// Where in a frame the IDs lie.
pub fn id_bytes(frame: &Frame) -> impl Iterator<Item = usize> {
    let mut bits = u128::from_le_bytes(*frame) & ID_BITS;
    std::iter::from_fn(move || {
        let index = (bits != 0).then(|| bits.trailing_zeros() as usize / 8)?;
        bits &= bits - 1;
        Some(index)
    })
}

/// Appends the data of the leading frames that change no ID, and says how many bytes they took.
pub fn unpack(bytes: &[u8], data: &mut Vec<u8>) -> usize {
    let frames = bytes.as_chunks::<FRAME_BYTES>().0;
    let plain = frames.iter().position(changes_id).unwrap_or(frames.len());
    let start = data.len();
    // Whole frames are stored, each over the last byte of the one before.
    data.resize(start + plain * DATA_BYTES + 1, 0);
    fastest(&frames[..plain], &mut data[start..]);
    data.pop();
    plain * FRAME_BYTES
}

fn fastest(frames: &[Frame], data: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("ssse3") {
        // SAFETY: the processor has the feature.
        return unsafe { ssse3(frames, data) };
    }
    #[cfg(target_arch = "aarch64")]
    if std::arch::is_aarch64_feature_detected!("neon") {
        // SAFETY: the processor has the feature.
        return unsafe { neon(frames, data) };
    }
    portable(frames, data);
}

#[inline(always)]
fn each_frame(frames: &[Frame], data: &mut [u8], restore: impl Fn(Frame) -> Frame) {
    for (index, frame) in frames.iter().enumerate() {
        data[index * DATA_BYTES..][..FRAME_BYTES].copy_from_slice(&restore(*frame));
    }
}

fn portable(frames: &[Frame], data: &mut [u8]) {
    each_frame(frames, data, restored);
}

/// Gives each even byte its bit 0, as if all were data.
#[inline(always)]
pub fn restored(mut frame: Frame) -> Frame {
    for pair in 0..FRAME_BYTES / 2 {
        frame[2 * pair] |= frame[DATA_BYTES] >> pair & 1;
    }
    frame
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "ssse3")]
fn ssse3(frames: &[Frame], data: &mut [u8]) {
    use std::arch::x86_64::*;
    use std::mem::transmute;
    // SAFETY: both types are sixteen bytes of any value.
    let vector = |bytes| unsafe { transmute::<Frame, __m128i>(bytes) };
    each_frame(frames, data, |frame| {
        let frame = vector(frame);
        let last = _mm_shuffle_epi8(frame, _mm_set1_epi8(DATA_BYTES as i8));
        let bits = _mm_min_epu8(_mm_and_si128(last, vector(EXTRA_BITS)), _mm_set1_epi8(1));
        // SAFETY: as above.
        unsafe { transmute::<__m128i, Frame>(_mm_or_si128(frame, bits)) }
    });
}

#[cfg(target_arch = "aarch64")]
#[target_feature(enable = "neon")]
fn neon(frames: &[Frame], data: &mut [u8]) {
    use std::arch::aarch64::*;
    use std::mem::transmute;
    // SAFETY: both types are sixteen bytes of any value.
    let vector = |bytes| unsafe { transmute::<Frame, uint8x16_t>(bytes) };
    each_frame(frames, data, |frame| {
        let frame = vector(frame);
        let last = vdupq_laneq_u8::<{ DATA_BYTES as i32 }>(frame);
        let bits = vminq_u8(vandq_u8(last, vector(EXTRA_BITS)), vdupq_n_u8(1));
        // SAFETY: as above.
        unsafe { transmute::<uint8x16_t, Frame>(vorrq_u8(frame, bits)) }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vector_code_equals_the_portable_code_for_every_last_byte() {
        let frame = |last: u8| -> Frame {
            let mut frame =
                std::array::from_fn(|i| last.wrapping_mul(37).wrapping_add(i as u8 * 11));
            frame = (u128::from_le_bytes(frame) & !ID_BITS).to_le_bytes();
            frame[DATA_BYTES] = last;
            frame
        };
        let frames: Vec<Frame> = (0..=255).map(frame).collect();
        let mut expected = vec![0; frames.len() * DATA_BYTES + 1];
        let mut found = expected.clone();
        portable(&frames, &mut expected);
        fastest(&frames, &mut found);
        assert_eq!(found, expected);
    }
}
