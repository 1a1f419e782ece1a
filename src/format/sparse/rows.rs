//! Gives each cell of the result a row, such that rows of one length lie together.

use std::collections::BTreeMap;

/// Longer rows are few, and their lengths are looked up in a map.
const SHORT: usize = 1024;

/// Where the next row of one length goes.
#[derive(Clone, Copy, Default)]
pub struct Slot {
    pub row: usize,
    pub element: usize,
}

/// Rows are first all counted, then arranged, and then all taken. The cells that have no values may share one.
pub struct Rows {
    /// The shared row, and then one for each short length. Until they are arranged, `row` is a count.
    short: Vec<Slot>,
    long: BTreeMap<usize, Slot>,
    shared_len: usize,
}

impl Rows {
    pub fn new(longest: usize, shared_len: usize) -> Self {
        Self {
            short: vec![Slot::default(); 2 + longest.min(SHORT)],
            long: BTreeMap::new(),
            shared_len,
        }
    }

    /// Empty cells come at random, so nothing here branches on them.
    #[inline]
    fn slot(&mut self, len: usize, is_shared: bool) -> &mut Slot {
        match self.short.get_mut((len + 1) * usize::from(!is_shared)) {
            Some(slot) => slot,
            None => self.long.entry(len).or_default(),
        }
    }

    #[inline]
    pub fn count(&mut self, len: usize, is_shared: bool) {
        self.slot(len, is_shared).row += 1;
    }

    /// Each matrix's row length and number of rows, shortest first, and where the last ends.
    pub fn arrange(&mut self) -> (Vec<(usize, usize)>, Slot) {
        self.short[0].row = self.short[0].row.min(1);
        let short = [self.shared_len].into_iter().chain(0..).zip(&mut self.short);
        let long = self.long.iter_mut().map(|(&len, slot)| (len, slot));
        let (mut groups, mut end) = (Vec::new(), Slot::default());
        for (len, slot) in short.chain(long).filter(|(_, slot)| slot.row > 0) {
            let count = std::mem::replace(slot, end).row;
            match groups.last_mut() {
                // The shared row may have the length of the next.
                Some((last, rows)) if *last == len => *rows += count,
                _ => groups.push((len, count)),
            }
            end = Slot { row: end.row + count, element: end.element + count * len };
        }
        (groups, end)
    }

    #[inline]
    pub fn take(&mut self, len: usize, is_shared: bool) -> Slot {
        let (slot, step) = (self.slot(len, is_shared), usize::from(!is_shared));
        std::mem::replace(slot, Slot { row: slot.row + step, element: slot.element + step * len })
    }
}
