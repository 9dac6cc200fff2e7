//! A search that takes time by how far it has to go.

/// `partition_point` for a point that is likely near the start.
#[inline]
pub fn gallop<T>(items: &[T], before: impl Fn(&T) -> bool) -> usize {
    let mut reach = 2;
    while items.get(reach).is_some_and(&before) {
        reach *= 2;
    }
    items[..reach.min(items.len())].partition_point(before)
}
