//! A reduction's running result on the host, into which the pieces' states are merged.

use super::super::Simd;
use super::super::cut::chunks;
use super::super::grid::{Grid, Line};
use super::super::scratch::{self, Scratch};
use super::super::transfer::Transfer;
use super::folds::{self, Needs};
use super::lanes::{LANES, LaneFold, STATES_BYTES, States};
use super::states::Planes;
use crate::cancel::Cancel;
use crate::error::Result;
use crate::memory::{Account, Buffer};
use crate::program::{Method, Share, Total};
use crate::tensor::{Tensor, TensorType};

pub struct Totals {
    ty: TensorType,
    simd: Simd,
    results: Buffer,
    merging: Option<Merging>,
}

struct Merging {
    method: Method,
    fold: Box<dyn LaneFold>,
    states: Buffer,
}

impl Totals {
    /// Spends [`Total::bytes`]. Every cell starts as the fold of nothing.
    pub fn new(total: &Total, account: &Account, cancel: &Cancel) -> Result<Self> {
        // Merging gives the same bits at every width.
        let (ty, simd) = (total.ty.clone(), Simd::available()[0]);
        let (count, results) = (ty.elements(), Buffer::new(account, ty.bytes())?);
        let mut totals = Self { ty, simd, results, merging: None };
        let Some(method) = total.method else { return Ok(totals) };
        let fold = folds::choose(&method, Needs::STATES, simd);
        let mut states = Buffer::new(account, count * 8 * method.state_words())?;
        let planes = Planes { base: states.as_mut_ptr(), count, first: 0 };
        each_tile(count, simd, cancel, |cells, [lanes, ..], transfer, _| {
            // SAFETY: a tile is a row of lanes at most, and lies in the planes.
            unsafe {
                fold.reset(lanes, cells.len);
                planes.save(cells, &*fold, lanes, transfer);
            }
        })?;
        totals.merging = Some(Merging { method, fold, states });
        Ok(totals)
    }

    /// `part` is what a piece gave for the cells of `share`.
    pub fn merge(&mut self, part: &Tensor, share: &Share, cancel: &Cancel) -> Result<()> {
        let (count, dtype) = (share.cells.count(), self.ty.dtype);
        let last = share.first_cell + share.cells.offsets(count - 1)[0];
        assert!(share.first_cell >= 0 && (last as usize) < self.ty.elements());
        let size = self.merging.as_ref().map_or(dtype.size(), |own| 8 * own.method.state_words());
        assert_eq!(part.data().len(), count * size);
        let given = Planes { base: part.data().as_ptr().cast_mut(), count, first: 0 };
        let results = self.results.as_mut_ptr();
        let total = self.merging.as_mut().map(|own| own.states.as_mut_ptr());
        each_tile(count, self.simd, cancel, |own, [held, new, spare], transfer, table| {
            let turns = own.at(0) as usize..own.at(0) as usize + own.len;
            let cells = Line::new(&share.cells, turns, table);
            let Some((Merging { method, fold, .. }, total)) = self.merging.as_ref().zip(total)
            else {
                let target = Grid::single_row(results, dtype, cells).shifted(share.first_cell);
                // SAFETY: both ends were checked above.
                return unsafe {
                    transfer.copy(target, Grid::single_row(given.base, dtype, own), 0)
                };
            };
            let total = Planes { base: total, count: self.ty.elements(), first: share.first_cell };
            let fold = &**fold;
            // SAFETY: as above, and a tile is a row of lanes at most.
            unsafe {
                total.load(cells, fold, held, transfer);
                given.load(own, fold, new, transfer);
                if method.fold.gives_position() {
                    let positions =
                        std::slice::from_raw_parts_mut(new.plane(1).cast::<i64>(), own.len);
                    for position in positions.iter_mut().filter(|position| **position >= 0) {
                        let [offset] = share.positions.offsets(*position as usize);
                        *position = (share.first_position + offset) as i64;
                    }
                }
                // By doubling, so that a vast gap costs next to nothing.
                for bit in 0..=share.copies.ilog2() {
                    if bit > 0 {
                        spare.copy_from(new, fold, 0..own.len);
                        fold.merge(new, spare, own.len);
                    }
                    if share.copies >> bit & 1 == 1 {
                        fold.merge(held, new, own.len);
                    }
                }
                total.save(cells, fold, held, transfer);
            }
        })
    }

    pub fn finish(mut self, cancel: &Cancel) -> Result<Tensor> {
        if let Some(Merging { fold, states, .. }) = &mut self.merging {
            let (count, results) = (self.ty.elements(), self.results.as_mut_ptr());
            let planes = Planes { base: states.as_mut_ptr(), count, first: 0 };
            each_tile(
                count,
                self.simd,
                cancel,
                |cells, [lanes, States(finished), _], transfer, _| {
                    // SAFETY: a tile is a row of lanes at most, whose memory also holds as many results.
                    unsafe {
                        planes.load(cells, &**fold, lanes, transfer);
                        fold.finish(lanes, cells.len, finished);
                        let finished =
                            Grid::dense(finished, fold.output(), 1, cells.len, cells.len);
                        transfer.copy(Grid::single_row(results, self.ty.dtype, cells), finished, 0);
                    }
                },
            )?;
        }
        Ok(Tensor::new(self.ty, self.results.freeze()))
    }
}

/// Gives `visit` each stretch of `count` cells, with three rows of lanes and a table to work in.
fn each_tile(
    count: usize,
    simd: Simd,
    cancel: &Cancel,
    mut visit: impl FnMut(Line, [States; 3], &mut Transfer, &mut Vec<isize>),
) -> Result<()> {
    scratch::with(|Scratch { tiles, tables, spare }| {
        let lanes = [0, 1, 2].map(|tile| States(tiles[tile].get(STATES_BYTES)));
        for tile in chunks(0..count, LANES).take_while(|_| !cancel.is_set()) {
            let cells = Line::strided(count, 1).slice(tile);
            visit(cells, lanes, &mut Transfer { simd, spare }, &mut tables[0]);
        }
    });
    cancel.check()
}
