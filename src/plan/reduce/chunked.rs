//! An array that is given as chunks, and the checks on how they lie.

use super::Checked;
use super::blocks::Cut;
use super::regions::{Cells, Run};
use crate::error::{At, Result, error};
use crate::limits;
use crate::plan::check_ordered;
use crate::program::Function;
use crate::tensor::{DType, Scalar, Shape, Shown, TensorType};

/// What a cell is worth where chunks overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Overlap {
    /// That of the first chunk.
    #[default]
    Replica,
    Sum,
    Prod,
    Min,
    Max,
}

impl Overlap {
    /// How two values combine, and the value of a gap.
    pub(super) fn combination(self, dtype: DType) -> Option<(Function, Scalar)> {
        match self {
            Self::Replica => None,
            Self::Sum => Some((Function::Add, 0.0.into())),
            Self::Prod => Some((Function::Multiply, 1.0.into())),
            Self::Min => Some((Function::Minimum, Scalar::limit(dtype, true))),
            Self::Max => Some((Function::Maximum, Scalar::limit(dtype, false))),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Chunk {
    pub start: Shape,
    pub step: Option<Shape>,
}

/// Chunk `i` is the request's input `i`.
#[derive(Clone, Debug)]
pub struct Chunked {
    pub shape: Shape,
    pub overlap: Overlap,
    pub chunks: Vec<Chunk>,
}

/// A chunk or, of one that is read as it is reduced, a stretch.
pub(super) struct Block {
    pub input: usize,
    pub ty: TensorType,
    pub cells: Cells,
    pub is_streamed: bool,
}

impl Chunked {
    /// A lone tensor as its only chunk.
    pub fn whole(shape: &[usize]) -> Self {
        let chunk = Chunk { start: Shape::from_elem(0, shape.len()), step: None };
        Self { shape: shape.into(), overlap: Overlap::Replica, chunks: vec![chunk] }
    }

    /// The array's, from its chunks' types.
    pub fn dtype(&self, inputs: &[TensorType]) -> DType {
        DType::promote_all(inputs[..self.chunks.len()].iter().map(|ty| ty.dtype))
            .unwrap_or(DType::F64)
    }

    pub(super) fn check(&self, inputs: &[TensorType]) -> Result<()> {
        let cells = self
            .shape
            .iter()
            .try_fold(1i64, |cells, &len| cells.checked_mul(len.max(1).try_into().ok()?));
        if cells.is_none() {
            return Err(error!(
                TooLarge,
                "shape {} has more cells than the limit of {}",
                Shown(&self.shape),
                i64::MAX
            )
            .at("shape"));
        }
        if matches!(self.overlap, Overlap::Min | Overlap::Max) {
            check_ordered("this 'overlap'", self.dtype(inputs)).at("overlap")?;
        }
        let mut chunks = self.chunks.iter().zip(inputs).enumerate();
        chunks.try_for_each(|(index, (chunk, ty))| {
            chunk.check(ty.shape(), &self.shape).at(index).at("chunks")
        })
    }

    /// In the order of the chunks. Empty ones have none.
    pub(super) fn blocks(
        &self,
        inputs: &[TensorType],
        block_bytes: &[Option<usize>],
        checked: &Checked,
        memory: usize,
    ) -> Result<Vec<Block>> {
        let sizes = inputs.iter().zip(block_bytes).filter_map(|(ty, own)| own.map(|_| ty.bytes()));
        let (in_all, mut blocks) = (sizes.fold(0, usize::saturating_add), Vec::new());
        for (input, (chunk, ty)) in
            self.chunks.iter().zip(inputs).enumerate().filter(|(_, (_, ty))| ty.elements() > 0)
        {
            let stretches = match block_bytes[input] {
                Some(least) => Cut::new(ty, &checked.reduced, least, in_all, memory)
                    .blocks(most_parts(ty.shape().len(), memory))?,
                None => vec![(Shape::from_elem(0, self.shape.len()), ty.clone())],
            };
            for (skipped, ty) in stretches {
                let run = |(axis, &len)| {
                    Run::new(
                        chunk.start[axis] + skipped[axis] * chunk.step(axis),
                        chunk.step(axis),
                        len,
                    )
                };
                let cells = ty.shape().iter().enumerate().map(run).collect();
                blocks.push(Block { input, ty, cells, is_streamed: block_bytes[input].is_some() });
            }
            limits::check(
                "the number of blocks",
                blocks.len(),
                self.chunks.len() + most_parts(self.shape.len(), memory),
            )?;
        }
        Ok(blocks)
    }
}

/// Beyond the chunks themselves. A plan is charged for only once it is written, so it may take no more than
/// an eighth of the budget.
pub(super) fn most_parts(rank: usize, memory: usize) -> usize {
    limits::CHUNK_PARTS.min(memory / 8 / (1024 + 128 * rank))
}

impl Chunk {
    fn step(&self, axis: usize) -> usize {
        self.step.as_ref().map_or(1, |step| step[axis])
    }

    fn check(&self, own: &[usize], whole: &[usize]) -> Result<()> {
        let array = Shown(whole);
        // An empty list cannot show its rank.
        let tensor = if own == [0] { whole } else { own };
        for (field, given) in [
            ("start", &self.start[..]),
            ("step", self.step.as_deref().unwrap_or(whole)),
            ("tensor", tensor),
        ] {
            if given.len() != whole.len() {
                let (given, rank) = (given.len(), whole.len());
                return Err(error!(Invalid, "the chunk's '{field}' has {given} axes, and the array of shape {array} has {rank}").at(field));
            }
        }
        if self.step.as_ref().is_some_and(|step| step.contains(&0)) {
            return Err(error!(Invalid, "a chunk's steps are 1 or more").at("step"));
        }
        for axis in (0..whole.len()).filter(|_| !own.contains(&0)) {
            let last = self.start[axis] as u128 + (own[axis] as u128 - 1) * self.step(axis) as u128;
            if last >= whole[axis] as u128 {
                let (own, start) = (Shown(own), Shown(&self.start));
                return Err(error!(
                    Invalid,
                    "a chunk of shape {own} that starts at {start} reaches index {last} of axis {axis}, outside the array of shape {array}"
                ));
            }
        }
        Ok(())
    }
}
