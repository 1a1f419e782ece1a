//! Puts values that came in any order into that of the packed rows.

use super::Coordinates;
use super::counted::Counted;
use crate::cancel::Cancel;
use crate::error::{Result, error};
use crate::sort;
use crate::tensor::Shown;

/// A position among the reduced axes, and the number of the value there.
pub type Entry = [u64; 2];
/// Set in the number of a value that the mask hides.
pub const HIDDEN: u64 = 1 << 63;

/// By cell and then by position. Refuses two values at one place. `strides` give a value's cell, its position and its
/// offset in the mask, and `ends` is room for a number for each cell.
pub fn sort_values(
    coordinates: &Coordinates,
    strides: [&[u64]; 3],
    counted: &Counted,
    ends: &mut [u64],
    entries: &mut [Entry],
    cancel: &Cancel,
) -> Result<()> {
    ends.fill(0);
    coordinates.count_cells(strides[0], ends, cancel)?;
    ends.iter_mut().fold(0, |start, end| start + std::mem::replace(end, start));
    coordinates.offsets(strides, cancel, |first, [cells, positions, in_mask]| {
        for (own, &cell) in cells.iter().enumerate() {
            let (end, hidden) = (
                &mut ends[cell as usize],
                if counted.lets_through(in_mask[own]) { 0 } else { HIDDEN },
            );
            entries[*end as usize] = [positions[own], (first + own) as u64 | hidden];
            *end += 1;
        }
    })?;
    let mut start = 0;
    for &mut end in ends {
        cancel.check()?;
        sort_row(&mut entries[start..end as usize], coordinates, cancel)?;
        start = end as usize;
    }
    Ok(())
}

fn sort_row(row: &mut [Entry], coordinates: &Coordinates, cancel: &Cancel) -> Result<()> {
    if row.len() < 2 {
        return Ok(());
    }
    sort::in_stages(row, |&[position, _]| position, cancel)?;
    let number = |entry: &Entry| entry[1] & !HIDDEN;
    // Positions that have wrapped can be equal for different places.
    for tied in row.chunk_by_mut(|a, b| a[0] == b[0]).filter(|tied| tied.len() > 1) {
        sort::in_stages(tied, number, cancel)?;
        let mut seen = std::collections::HashSet::new();
        for value in tied.iter().map(number) {
            cancel.check()?;
            let index = coordinates.of(value as usize);
            if !seen.insert(blake3::hash(bytemuck::cast_slice(&index))) {
                let detail = error!(
                    Invalid,
                    "value {value} is at {}, where another is too; add repeated values up first",
                    Shown(&index)
                );
                return Err(detail.at("indices"));
            }
        }
    }
    Ok(())
}
