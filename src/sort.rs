//! A sort that can be cancelled.

use crate::cancel::Cancel;
use crate::error::Result;

/// Sorting this many takes a few milliseconds.
const STAGE: usize = 1 << 18;

pub fn in_stages<T, K: Ord>(
    items: &mut [T],
    key: impl Fn(&T) -> K + Copy,
    cancel: &Cancel,
) -> Result<()> {
    if items.len() <= STAGE {
        items.sort_unstable_by_key(key);
        return Ok(());
    }
    cancel.check()?;
    let (lower, _, upper) = items.select_nth_unstable_by_key(items.len() / 2, key);
    in_stages(lower, key, cancel)?;
    in_stages(upper, key, cancel)
}
