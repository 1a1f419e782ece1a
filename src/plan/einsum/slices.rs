//! A sliced contraction as a loop, whose windows move over the operands and over a wide running sum.

use std::ops::Range;

use super::binding::Label;
use super::emit::Contraction;
use crate::error::Result;
use crate::plan::RESULT;
use crate::program::{Builder, Expr, Feed, Piece, Pieces, Use, View, Window};
use crate::tensor::{Axis, TensorType};

/// For each cut, the runs that one program goes through.
type Share = Vec<Range<usize>>;

impl Contraction<'_> {
    pub fn every_slice(&self) -> Share {
        self.solution
            .cuts
            .iter()
            .map(|&(label, run)| 0..self.binding.sizes[label].div_ceil(run))
            .collect()
    }

    /// The sum of some slices, with the whole result's shape. Floats are left wide, to be rounded once.
    pub fn sum_slices(
        &self,
        program: &mut Builder,
        operands: &[View],
        share: &Share,
    ) -> Result<View> {
        let (binding, cuts) = (self.binding, &self.solution.cuts);
        let sums = cuts.iter().any(|(label, _)| !binding.output.contains(label));
        let dtype = if sums { self.sum_dtype } else { self.dtype };
        let total = program.fill(dtype, &binding.result_shape(), 0.0)?;

        // A shorter last run makes slices of another shape, which need a loop of their own.
        let mut loops = vec![Share::new()];
        for (&(label, run), runs) in cuts.iter().zip(share) {
            let whole = (binding.sizes[label] / run).clamp(runs.start, runs.end);
            let kinds = [runs.start..whole, whole..runs.end];
            let extended = |share: &Share| {
                kinds
                    .iter()
                    .filter(|kind| !kind.is_empty())
                    .map(|kind| [share, std::slice::from_ref(kind)].concat())
                    .collect::<Vec<_>>()
            };
            loops = loops.iter().flat_map(extended).collect();
        }
        loops
            .iter()
            .try_for_each(|alike| self.add_slices(program, operands, alike, (&total, sums)))?;
        Ok(total)
    }

    /// The slices have one shape. Unless the cuts `sums`, each has cells of the total to itself.
    fn add_slices(
        &self,
        program: &mut Builder,
        operands: &[View],
        share: &Share,
        (total, sums): (&View, bool),
    ) -> Result<()> {
        let (binding, cuts) = (self.binding, &self.solution.cuts);
        let (mut sizes, mut windows) = (binding.sizes.clone(), Vec::<Window>::new());
        cuts.iter().zip(share).for_each(|(&(label, run), runs)| {
            sizes[label] = run.min(sizes[label] - runs.start * run)
        });
        let mut window = |view: &View, labels: &[Label]| {
            let (mut first, mut walk) = (view.clone(), Vec::new());
            for (&(label, run), runs) in cuts.iter().zip(share) {
                let mut stride = 0;
                // A diagonal has the label twice, and an axis that only broadcasts is not cut.
                for axis in (0..labels.len())
                    .filter(|&axis| labels[axis] == label && view.shape()[axis] > 1)
                {
                    first = first.slice(axis, runs.start * run, sizes[label], 1);
                    stride += view.layout.strides[axis] * run as isize;
                }
                walk.push(Axis { len: runs.len(), strides: [stride] });
            }
            if first == *view {
                return first;
            }
            let (moving, window) = program.window(&first, walk.into_iter().collect());
            windows.push(window);
            moving
        };
        let sliced: Vec<_> = operands
            .iter()
            .zip(&binding.inputs)
            .map(|(view, labels)| window(view, labels))
            .collect();
        let target = window(total, &binding.output);

        let mark = program.mark();
        let part = Expr::from(self.one_slice(program, &sliced, &sizes, sums)?).cast(total.dtype);
        program.assign(&target, &if sums { &Expr::from(&target) + &part } else { part })?;
        program.repeat(mark, share.iter().map(Range::len).product(), windows);
        Ok(())
    }
}

/// The slices in a share for each GPU, if there are several and the host has room for their results.
pub fn share_out(contraction: &Contraction, gpus: usize, spare_bytes: f64) -> Option<Vec<Share>> {
    if gpus < 2 || contraction.solution.cuts.is_empty() || contraction.binding.sizes.contains(&0) {
        return None;
    }
    let mut shares = vec![Share::new()];
    for all in contraction.every_slice() {
        let (runs, parts) = (all.len(), gpus.div_ceil(shares.len()).min(all.len()));
        let divide = |share: &Share| {
            (0..parts)
                .map(|part| {
                    [
                        &share[..],
                        std::slice::from_ref(&(runs * part / parts..runs * (part + 1) / parts)),
                    ]
                    .concat()
                })
                .collect::<Vec<_>>()
        };
        shares = shares.iter().flat_map(divide).collect();
    }
    let result = contraction.binding.result_shape().iter().map(|&len| len as f64).product::<f64>();
    // Each is counted while it is made and while it waits.
    (2.0 * shares.len() as f64 * result * contraction.sum_dtype.size() as f64 <= spare_bytes / 2.0)
        .then_some(shares)
}

pub fn in_pieces(
    contraction: &Contraction,
    operands: &[TensorType],
    shares: &[Share],
) -> Result<Pieces> {
    let piece = |(slot, share)| {
        let mut program = Builder::new(operands.into());
        let views: Vec<_> = (0..operands.len()).map(|index| program.input(index)).collect();
        let total = contraction.sum_slices(&mut program, &views, share)?;
        program.output("share", &total)?;
        let feeds = (0..operands.len()).map(Feed::Input).collect();
        Ok(Piece {
            reads: Vec::new(),
            program: program.finish().into(),
            feeds,
            uses: vec![Use::Slot(slot)],
        })
    };
    let pieces = shares.iter().enumerate().map(piece).collect::<Result<Vec<_>>>()?;
    let mut program =
        Builder::new(pieces.iter().map(|piece| piece.program.outputs[0].ty.clone()).collect());
    let total = (1..pieces.len())
        .fold(Expr::from(program.input(0)), |total, next| &total + &program.input(next).into());
    let result = program.evaluate(&total.cast(contraction.dtype))?;
    program.output(RESULT, &result)?;
    let feeds = (0..pieces.len()).map(Feed::Slot).collect();
    Ok(Pieces {
        pieces,
        total: None,
        finish: Piece {
            reads: Vec::new(),
            program: program.finish().into(),
            feeds,
            uses: Vec::new(),
        },
    })
}
