//! Each thread's working memory: a few tiles and offset tables, a few MiB at the most.

use std::cell::RefCell;

use crate::memory::ALIGNMENT;

/// Aligned bytes that only ever grow.
#[derive(Default)]
pub struct Tile(Vec<u8>);

impl Tile {
    /// At least `bytes` bytes, holding whatever they held unless the tile had to grow.
    pub fn get(&mut self, bytes: usize) -> *mut u8 {
        if self.0.len() < bytes + ALIGNMENT {
            self.0 = vec![0; bytes + ALIGNMENT];
        }
        let start = self.0.as_mut_ptr();
        start.wrapping_add(start.align_offset(ALIGNMENT))
    }
}

#[derive(Default)]
pub struct Scratch {
    pub tiles: [Tile; 8],
    pub tables: [Vec<isize>; 9],
    /// For [`Transfer`](super::transfer::Transfer) alone.
    pub spare: [Tile; 2],
}

pub fn with(work: impl FnOnce(&mut Scratch)) {
    thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());
    SCRATCH.with_borrow_mut(work);
}

/// Room for a kernel that lends all of its [`Scratch`] to others.
pub fn beside(bytes: usize, work: impl FnOnce(*mut u8)) {
    thread_local!(static ROOM: RefCell<Tile> = RefCell::default());
    ROOM.with_borrow_mut(|room| work(room.get(bytes)));
}
