//! One step as rows: turns of an axis that is the outermost of every operand that moves along it.

use super::super::cast::same_bits;
use super::SLAB_BYTES;
use super::total::Total;
use crate::program::{BufferId, Contract, LHS, Map, OUT, Place, RHS, Reduce, Step};
use crate::tensor::{Axes, Axis};

#[derive(Debug)]
pub struct RowStep<'a> {
    step: &'a Step,
    pub len: usize,
    /// What it reads, then what it writes.
    pub accesses: Vec<Access>,
    /// If the axis is one that it sums over. Otherwise it is the outermost of its result.
    pub total: Option<Total<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub buffer: BufferId,
    /// How far the whole axis moves it, in bytes.
    pub span: usize,
    /// Whether each part of the axis has just that part of the buffer.
    pub is_confined: bool,
}

/// An operand's stride along the axis, and its least and greatest offset within a turn.
type Side = (isize, [isize; 2]);

impl<'a> RowStep<'a> {
    /// `sizes` are those of the program's buffers.
    pub fn of(step: &'a Step, sizes: &[usize]) -> Option<Self> {
        let total = match step {
            Step::Reduce(own) if own.gives_states => return None,
            Step::Reduce(own) if !own.method.fold.gives_position() => Some(Total::Reduce(own)),
            Step::Contract(own) => Some(Total::Contract(own)),
            _ => None,
        };
        Self::along(step, None, sizes).or_else(|| Self::along(step, Some(total?), sizes))
    }

    fn along(step: &'a Step, total: Option<Total<'a>>, sizes: &[usize]) -> Option<Self> {
        let (len, sides) = match step {
            Step::Map(map) => {
                let axes = map.axes.in_order_of(Map::OUTPUT);
                let (outer, inner) = axes.split_first()?;
                (outer.len, sides(outer, inner, (0..map.inputs.len()).chain([Map::OUTPUT])))
            }
            Step::Reduce(reduce) => sides_of_reduction(reduce, total.is_some())?,
            Step::Contract(product) => sides_of_product(product, total.is_some())?,
            _ => return None,
        };
        let access = |(place, (stride, [low, high])): (Place, Side)| {
            (stride == 0 || stride > high - low).then(|| {
                let span = len * stride as usize * place.dtype.size();
                let stays = place.offset + low >= 0 && place.offset + high < stride;
                let is_confined = stays && span == sizes[place.buffer];
                Access { buffer: place.buffer, span, is_confined }
            })
        };
        let accesses = step.places().into_iter().zip(sides).map(access).collect::<Option<_>>()?;
        Some(Self { step, len, accesses, total })
    }

    pub fn written(&self) -> BufferId {
        self.accesses[self.accesses.len() - 1].buffer
    }

    pub fn touches(&self, buffer: BufferId) -> bool {
        self.accesses.iter().any(|own| own.buffer == buffer)
    }

    /// Whether the `earlier` step touches its largest operand, or one that is as large.
    pub fn mostly_reads_after(&self, earlier: &Self) -> bool {
        let most = self.accesses.iter().map(|own| own.span).max();
        self.accesses.iter().any(|own| Some(own.span) == most && earlier.touches(own.buffer))
    }

    /// The step with so many turns of the axis, and with each of its accesses in one of these buffers.
    pub fn shortened(&self, len: usize, buffers: impl Iterator<Item = BufferId>) -> Step {
        let mut step = self.total.map_or_else(|| self.step.clone(), |total| total.part(0));
        let places: Vec<_> = match &mut step {
            Step::Map(map) => {
                map.axes = with_outermost(&map.axes, Map::OUTPUT, len);
                map.inputs.iter_mut().chain([&mut map.output]).collect()
            }
            Step::Reduce(reduce) => {
                match self.total {
                    Some(_) => reduce.reduced = with_outermost(&reduce.reduced, 0, len),
                    None => reduce.kept = with_outermost(&reduce.kept, 1, len),
                }
                let (input, output) = (&mut reduce.input, &mut reduce.output);
                [input].into_iter().chain(&mut reduce.mask).chain([output]).collect()
            }
            Step::Contract(product) => {
                let outer = outermost(product, self.total.is_some());
                let Contract { batch, rows, columns, depth, places, .. } = product;
                let cut =
                    |&own: &Axis<3>| if Some(own) == outer { Axis { len, ..own } } else { own };
                for axes in [batch, rows, columns, depth] {
                    *axes = axes.iter().map(cut).collect();
                }
                places.iter_mut().collect()
            }
            _ => unreachable!("no other step can be cut"),
        };
        places.into_iter().zip(buffers).for_each(|(place, buffer)| place.buffer = buffer);
        step
    }
}

fn sides_of_reduction(step: &Reduce, is_total: bool) -> Option<(usize, Vec<Side>)> {
    let kept = step.kept.in_order_of(1);
    let reduced = step.reduced.in_order_of(0).map(|[input, mask]| [input, 0, mask]);
    let (own, others) = if is_total { (reduced, kept) } else { (kept, reduced) };
    let (outer, inner) = own.split_first()?;
    let operands = [0].into_iter().chain(step.mask.map(|_| 2)).chain([1]);
    Some((outer.len, sides(outer, &[inner, &others].concat(), operands)))
}

fn sides_of_product(step: &Contract, is_total: bool) -> Option<(usize, Vec<Side>)> {
    let outer = outermost(step, is_total)?;
    let groups = [&step.batch, &step.rows, &step.columns, &step.depth];
    let inner: Vec<_> =
        groups.iter().flat_map(|axes| axes.iter().copied()).filter(|&axis| axis != outer).collect();
    let sides = sides(&outer, &inner, 0..3);
    // A product that casts may run slabs of its own, and those cannot be nested. An operand that every row meets
    // is packed again for each slab.
    let is_dear = |(place, &(stride, [low, high])): (Place, &Side)| {
        !same_bits(place.dtype, step.accumulator())
            || stride == 0 && (high - low) as usize * place.dtype.size() > SLAB_BYTES
    };
    (!step.places.into_iter().zip(&sides).any(is_dear)).then_some((outer.len, sides))
}

/// Of the depth, or of the result. `None` if another axis is just like it.
fn outermost(product: &Contract, is_total: bool) -> Option<Axis<3>> {
    if is_total {
        let size = |axis: &&Axis<3>| axis.strides[LHS].abs().max(axis.strides[RHS].abs());
        let outer = product.depth.iter().max_by_key(size)?;
        return (product.depth.iter().filter(|&own| own == outer).count() == 1).then_some(*outer);
    }
    let axes = product.batch.iter().chain(product.rows.iter()).chain(product.columns.iter());
    axes.copied().max_by_key(|axis| axis.strides[OUT].abs())
}

fn sides<const N: usize>(
    outer: &Axis<N>,
    inner: &[Axis<N>],
    operands: impl Iterator<Item = usize>,
) -> Vec<Side> {
    let reach = |operand: usize| {
        let moves = inner.iter().map(|axis| (axis.len as isize - 1) * axis.strides[operand]);
        moves.fold([0, 0], |[low, high], own| [low + own.min(0), high + own.max(0)])
    };
    operands.map(|operand| (outer.strides[operand], reach(operand))).collect()
}

/// With so many turns of the axis that is outermost for `operand`.
fn with_outermost<const N: usize>(axes: &Axes<N>, operand: usize, len: usize) -> Axes<N> {
    let axes = axes.in_order_of(operand);
    [Axis { len, ..axes[0] }].into_iter().chain(axes[1..].iter().copied()).collect()
}
