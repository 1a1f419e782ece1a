//! Puts values that came in any order into that of the packed rows.

use super::Coordinates;
use super::counted::Counted;
use crate::cancel::Cancel;
use crate::error::Result;
use crate::sort;

/// A position among the reduced axes, and the number of the value there.
pub type Entry = [u64; 2];

/// Those that the mask lets through, by cell and then by position. `strides` give a value's cell, its position and its
/// offset in the mask. `ends` starts with how many each cell has.
pub fn sort_values(
    coordinates: &Coordinates,
    strides: [&[u64]; 3],
    counted: &Counted,
    ends: &mut [u64],
    entries: &mut [Entry],
    cancel: &Cancel,
) -> Result<()> {
    ends.iter_mut().fold(0, |start, end| start + std::mem::replace(end, start));
    coordinates.for_each_batch(strides, cancel, |first, [cells, positions, in_mask]| {
        for own in (0..cells.len()).filter(|&own| counted.lets_through(in_mask[own])) {
            let end = &mut ends[cells[own] as usize];
            entries[*end as usize] = [positions[own], (first + own) as u64];
            *end += 1;
        }
    })?;
    let mut start = 0;
    for &mut end in ends {
        cancel.check()?;
        sort::in_stages(&mut entries[start..end as usize], |&[position, _]| position, cancel)?;
        start = end as usize;
    }
    Ok(())
}
