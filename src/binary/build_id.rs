//! Build IDs, which recorders pad or cut to 20 bytes.

use super::Wanted;

const RECORDED_BYTES: usize = 20;
/// What linkers write: xxHash, MD5 or a UUID, and SHA-1.
const USUAL_LENGTHS: [usize; 3] = [8, 16, RECORDED_BYTES];

/// All zeros is how a recorder says that it found none.
pub fn recorded(wanted: &Wanted) -> Option<&[u8]> {
    wanted
        .build_id
        .as_deref()
        .filter(|id| !unpadded(id).is_empty())
}

pub fn matches(recorded: &[u8], own: &[u8]) -> bool {
    let kept = own.len().min(recorded.len().max(RECORDED_BYTES));
    unpadded(recorded) == unpadded(&own[..kept])
}

/// Equal for an ID and what a recorder makes of it.
pub fn key(id: &[u8]) -> &[u8] {
    unpadded(&id[..id.len().min(RECORDED_BYTES)])
}

pub fn hex(id: &[u8]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The names under which a cache may keep this ID, each of at least two digits.
pub fn spellings(id: &[u8]) -> Vec<String> {
    let digits = hex(unpadded(id));
    let others = USUAL_LENGTHS
        .into_iter()
        .filter(|&length| length != id.len());
    std::iter::once(id.len())
        .chain(others)
        .filter(|&length| length > 0 && 2 * length >= digits.len())
        .map(|length| digits.clone() + &"0".repeat(2 * length - digits.len()))
        .collect()
}

fn unpadded(id: &[u8]) -> &[u8] {
    &id[..id
        .iter()
        .rposition(|&byte| byte != 0)
        .map_or(0, |last| last + 1)]
}
