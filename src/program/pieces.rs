//! Work that is too large or too scattered for one program: several, and how their results join.

use std::sync::Arc;

use super::{Method, Program};
use crate::tensor::{Axes, TensorType};

#[derive(Debug)]
pub enum Plan {
    /// Its inputs are the request's.
    Whole(Program),
    Pieces(Box<Pieces>),
}

#[derive(Debug)]
pub struct Pieces {
    /// Each depends only on earlier ones. They may run at once and on different devices, and their
    /// shares are merged in this order.
    pub pieces: Vec<Piece>,
    pub total: Option<Total>,
    /// Runs on the host, and gives the request's outputs.
    pub finish: Piece,
}

#[derive(Debug)]
pub struct Piece {
    /// What is read before the program runs, for it or for a later one.
    pub reads: Vec<Read>,
    /// Neighbours that do the same may share one.
    pub program: Arc<Program>,
    /// One for each of the program's inputs.
    pub feeds: Vec<Feed>,
    /// One for each of its outputs.
    pub uses: Vec<Use>,
}

/// Names a tensor that lives from the piece that makes it to the last that is fed it.
pub type Slot = usize;

/// The next bytes of an input that is never in memory whole.
#[derive(Debug)]
pub struct Read {
    pub input: usize,
    pub ty: TensorType,
    pub slot: Slot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Feed {
    /// One of the request's inputs.
    Input(usize),
    Slot(Slot),
    /// The finished [`Total`].
    Total,
}

#[derive(Debug)]
pub enum Use {
    Slot(Slot),
    Share(Share),
}

/// A reduction's result, which pieces add to.
#[derive(Debug)]
pub struct Total {
    pub ty: TensorType,
    /// How shares merge, if they are states. Otherwise each is the finished value of its cells.
    pub method: Option<Method>,
}

impl Total {
    /// The memory that merging and finishing take.
    pub fn bytes(&self) -> usize {
        let states = self.method.map_or(0, |method| 8 * method.state_words());
        self.ty.elements().saturating_mul(states + self.ty.dtype.size())
    }
}

/// Where one piece's output belongs in the [`Total`].
#[derive(Clone, Debug)]
pub struct Share {
    pub first_cell: isize,
    pub cells: Axes<1>,
    /// From a position among the piece's reduced axes to one among the whole array's.
    pub first_position: isize,
    pub positions: Axes<1>,
    /// How many times over the state counts.
    pub copies: usize,
}
