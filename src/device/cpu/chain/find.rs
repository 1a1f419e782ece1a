//! Finds neighbouring steps that can be run a slab of rows at a time, so that what one writes is still in cache
//! when the next reads it.

use super::super::cast::same_bits;
use crate::program::{BufferId, Contract, Map, OUT, Place, Program, Step};
use crate::tensor::{Axes, Axis};

/// Of a slab of the largest tensor, as a rule and at most.
const SLAB_BYTES: usize = 64 << 10;
const MOST_SLAB_BYTES: usize = 256 << 10;
/// Fewer would leave threads idle. The number of threads must not decide, since slabs change the last bits.
const LEAST_SLABS: usize = 32;
const MOST_STEPS: usize = 8;

/// Maps, reductions and products in which no row of a result depends on any other row that they write.
#[derive(Debug)]
pub struct Chain<'a> {
    pub steps: &'a [Step],
    parts: Vec<RowStep>,
    pub rows: usize,
    pub slab_rows: usize,
    /// The buffers that nothing outside the chain needs.
    private: Vec<BufferId>,
}

/// Some rows of a chain, as a program. Its first buffers are the `windows`, and have no size.
pub struct Slab {
    pub program: Program,
    /// The chain's buffer that each looks into, and how many bytes it moves for each row.
    pub windows: Vec<(BufferId, usize)>,
}

/// A step, as cut along the outermost axis of its result.
#[derive(Debug)]
struct RowStep {
    len: usize,
    /// What it reads, then what it writes.
    accesses: Vec<Access>,
}

#[derive(Clone, Copy, Debug)]
struct Access {
    buffer: BufferId,
    /// How far the whole axis moves it, in bytes.
    span: usize,
    /// Whether each part of the axis has just that part of the buffer.
    is_confined: bool,
}

impl RowStep {
    /// `None` unless the axis is the outermost of every operand that moves along it.
    fn of(step: &Step, sizes: &[usize]) -> Option<Self> {
        let (len, sides): (_, Vec<_>) = match step {
            Step::Map(map) => {
                let axes = map.axes.in_order_of(Map::OUTPUT);
                let side = |index| (axes[0].strides[index], reach(&axes[1..], index));
                (axes.first()?.len, (0..map.inputs.len()).chain([Map::OUTPUT]).map(side).collect())
            }
            Step::Reduce(reduce) if !reduce.gives_states => {
                let kept = reduce.kept.in_order_of(1);
                let outer = *kept.first()?;
                let read = |index: usize, reduced: usize| {
                    let ([a, b], [c, d]) =
                        (reach(&kept[1..], index), reach(&reduce.reduced, reduced));
                    (outer.strides[index], [a + c, b + d])
                };
                let (mask, output) =
                    (reduce.mask.map(|_| read(2, 1)), (outer.strides[1], reach(&kept[1..], 1)));
                (outer.len, [read(0, 0)].into_iter().chain(mask).chain([output]).collect())
            }
            // A product that casts is quick only in larger slabs, which it cuts for itself.
            Step::Contract(product)
                if product.places.iter().all(|own| same_bits(own.dtype, product.accumulator())) =>
            {
                let outer = outermost(product)?;
                let groups = [&product.batch, &product.rows, &product.columns, &product.depth];
                let inner: Vec<_> = groups
                    .iter()
                    .flat_map(|axes| axes.iter().copied())
                    .filter(|&axis| axis != outer)
                    .collect();
                let sides: Vec<_> =
                    (0..3).map(|index| (outer.strides[index], reach(&inner, index))).collect();
                // An operand that every row meets is packed again for each slab.
                let is_dear = |(place, &(stride, [low, high])): (Place, &(isize, [isize; 2]))| {
                    stride == 0 && (high - low) as usize * place.dtype.size() > SLAB_BYTES
                };
                if product.places.into_iter().zip(&sides).any(is_dear) {
                    return None;
                }
                (outer.len, sides)
            }
            _ => return None,
        };
        let access = |(place, (stride, [low, high])): (Place, (isize, [isize; 2]))| {
            (stride == 0 || stride > high - low).then(|| {
                let span = len * stride as usize * place.dtype.size();
                let stays = place.offset + low >= 0 && place.offset + high < stride;
                Access {
                    buffer: place.buffer,
                    span,
                    is_confined: stays && span == sizes[place.buffer],
                }
            })
        };
        Some(Self {
            len,
            accesses: step.places().into_iter().zip(sides).map(access).collect::<Option<_>>()?,
        })
    }

    fn written(&self) -> BufferId {
        self.accesses[self.accesses.len() - 1].buffer
    }
}

/// Of the result. No other axis of the product has its strides.
fn outermost(product: &Contract) -> Option<Axis<3>> {
    let axes = product.batch.iter().chain(product.rows.iter()).chain(product.columns.iter());
    axes.copied().max_by_key(|axis| axis.strides[OUT].abs())
}

/// The least and the greatest offset of one operand.
fn reach<const N: usize>(axes: &[Axis<N>], operand: usize) -> [isize; 2] {
    let moves = axes.iter().map(|axis| (axis.len as isize - 1) * axis.strides[operand]);
    moves.fold([0, 0], |[low, high], own| [low + own.min(0), high + own.max(0)])
}

/// The rows that all of `parts` can be cut into and those of a slab, if they make a chain.
fn rows_of(parts: &[RowStep]) -> Option<(usize, usize)> {
    let accesses = || parts.iter().flat_map(|part| &part.accesses);
    let is_written = |buffer| parts.iter().any(|part| part.written() == buffer);
    let rows = parts.iter().map(|part| part.len).reduce(common_divisor)?;
    let row_bytes = accesses().map(|access| access.span / rows).max()?;
    let slab_rows = (SLAB_BYTES / row_bytes.max(1)).max(1);
    // Whole bundles of short rows, which also keeps threads off each other's lines.
    let slab_rows = if slab_rows > 64 { slab_rows - slab_rows % 64 } else { slab_rows };
    let is_safe = accesses().all(|access| access.is_confined || !is_written(access.buffer));
    (is_safe && row_bytes <= MOST_SLAB_BYTES && rows >= LEAST_SLABS * slab_rows)
        .then_some((rows, slab_rows))
}

fn common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { common_divisor(b, a % b) }
}

impl<'a> Chain<'a> {
    /// In the program's order. Those within loops are not found.
    pub fn all_in(program: &'a Program) -> Vec<Self> {
        let is_large = |buffer: BufferId| program.buffers[buffer] >= LEAST_SLABS * SLAB_BYTES / 2;
        if program.steps.len() < 2 || !(0..program.buffers.len()).any(is_large) {
            return Vec::new();
        }
        let mut uses = vec![0; program.buffers.len()];
        count_uses(&program.steps, &mut uses);
        (0..program.inputs.len())
            .chain(program.outputs.iter().map(|output| output.buffer))
            .for_each(|buffer| uses[buffer] += 1);
        let (mut chains, mut first) = (Vec::new(), 0);
        while first < program.steps.len() {
            let chain = Self::starting_at(program, first, &uses).filter(|chain| {
                // Reductions alone are quick enough at reading memory.
                let others = chain
                    .steps
                    .iter()
                    .zip(&chain.parts)
                    .filter(|(step, _)| !matches!(step, Step::Reduce(_)));
                let mut buffers =
                    others.flat_map(|(_, part)| part.accesses.iter().map(|access| access.buffer));
                buffers.any(|buffer| is_large(buffer) && chain.steps_with(buffer) > 1)
            });
            first += chain.as_ref().map_or(1, |chain| chain.steps.len());
            chains.extend(chain);
        }
        chains
    }

    fn starting_at(program: &'a Program, first: usize, uses: &[usize]) -> Option<Self> {
        let (mut parts, mut longest) = (Vec::new(), None);
        let steps = program.steps[first..].iter().take(MOST_STEPS);
        for part in steps.map_while(|step| RowStep::of(step, &program.buffers)) {
            parts.push(part);
            let Some(rows) = rows_of(&parts) else {
                parts.pop();
                break;
            };
            longest = Some(rows);
        }
        let (rows, slab_rows) = longest?;
        let uses_within = |buffer| {
            parts.iter().flat_map(|part| &part.accesses).filter(|own| own.buffer == buffer).count()
        };
        let private = parts
            .iter()
            .map(RowStep::written)
            .filter(|&buffer| uses_within(buffer) == uses[buffer])
            .collect();
        Some(Self {
            steps: &program.steps[first..first + parts.len()],
            parts,
            rows,
            slab_rows,
            private,
        })
    }

    /// Whether it has this very step of the program.
    pub fn has(&self, step: &Step) -> bool {
        self.steps.as_ptr_range().contains(&std::ptr::from_ref(step))
    }

    pub fn ends_with(&self, step: &Step) -> bool {
        self.steps.last().is_some_and(|last| std::ptr::eq(last, step))
    }

    fn steps_with(&self, buffer: BufferId) -> usize {
        self.parts
            .iter()
            .filter(|part| part.accesses.iter().any(|own| own.buffer == buffer))
            .count()
    }

    /// What it reads and writes of the program's buffers, its private ones aside.
    pub fn places(&self) -> Vec<Place> {
        let all = self.steps.iter().flat_map(Step::places);
        all.filter(|place| !self.private.contains(&place.buffer)).collect()
    }

    pub fn slab(&self, rows: usize) -> Slab {
        let mut homes: Vec<_> = self
            .parts
            .iter()
            .flat_map(|part| &part.accesses)
            .map(|own| (own.buffer, own.span / self.rows))
            .collect();
        homes.sort_by_key(|&home| (self.private.contains(&home.0), home));
        homes.dedup();
        let size = |&(buffer, row_bytes): &(BufferId, usize)| {
            if self.private.contains(&buffer) { rows * row_bytes } else { 0 }
        };
        let shorten = |(step, part): (&Step, &RowStep)| {
            let (mut step, len) = (step.clone(), part.len / self.rows * rows);
            let places: Vec<_> = match &mut step {
                Step::Map(map) => {
                    map.axes = with_outermost(&map.axes, Map::OUTPUT, len);
                    map.inputs.iter_mut().chain([&mut map.output]).collect()
                }
                Step::Reduce(reduce) => {
                    reduce.kept = with_outermost(&reduce.kept, 1, len);
                    [&mut reduce.input]
                        .into_iter()
                        .chain(&mut reduce.mask)
                        .chain([&mut reduce.output])
                        .collect()
                }
                Step::Contract(product) => {
                    let outer = outermost(product);
                    let cut = |&axis: &Axis<3>| {
                        if Some(axis) == outer { Axis { len, ..axis } } else { axis }
                    };
                    for axes in [&mut product.batch, &mut product.rows, &mut product.columns] {
                        *axes = axes.iter().map(cut).collect();
                    }
                    product.places.iter_mut().collect()
                }
                _ => unreachable!("no other step can be cut"),
            };
            for (place, access) in places.into_iter().zip(&part.accesses) {
                let home = (access.buffer, access.span / self.rows);
                place.buffer = homes.iter().position(|&own| own == home).expect("each has a home");
            }
            step
        };
        let steps = self.steps.iter().zip(&self.parts).map(shorten).collect();
        let program =
            Program { buffers: homes.iter().map(size).collect(), steps, ..Program::default() };
        homes.retain(|(buffer, _)| !self.private.contains(buffer));
        Slab { program, windows: homes }
    }
}

/// With so many turns of the axis that is outermost for `operand`.
fn with_outermost<const N: usize>(axes: &Axes<N>, operand: usize, len: usize) -> Axes<N> {
    let axes = axes.in_order_of(operand);
    [Axis { len, ..axes[0] }].into_iter().chain(axes[1..].iter().copied()).collect()
}

fn count_uses(steps: &[Step], uses: &mut [usize]) {
    for step in steps {
        step.places().iter().for_each(|place| uses[place.buffer] += 1);
        if let Step::Loop(repeated) = step {
            repeated.windows.iter().for_each(|window| uses[window.target.buffer] += 1);
            count_uses(&repeated.body, uses);
        }
    }
}
