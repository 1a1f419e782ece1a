//! Lists where the elements of a brick are, in memory and in the stages. All offsets are in bytes.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use super::super::super::simd::CACHE_LINE;
use super::shape::{Lens, Shape};
use crate::program::{LHS, OUT, RHS};
use crate::tensor::{Axes, Axis};

/// They are outside the memory budget, and most take under 100 KiB.
const MOST_KEPT: usize = 16;

pub struct Layout {
    pub tensors: [Share; 3],
    /// Batches, rows, columns and the depth, as the arithmetic finds them.
    pub lists: [Vec<[isize; 3]>; 4],
    /// In each operand's stage, the vectors in which two lanes may have the same term of a sum.
    pub repeats: [Vec<isize>; 2],
}

/// What a brick has of one tensor.
#[derive(Default)]
pub struct Share {
    /// Of the squares, in a lane and in the stage.
    pub starts: Vec<[isize; 2]>,
    /// The elements of each lane in one square.
    pub len: usize,
    pub stage_bytes: usize,
    /// Of all the lanes, in the order of memory.
    pub lines: Vec<isize>,
    /// From one turn of the lane axis to the next.
    pub pitch: usize,
    /// If it is cast, the length of its runs and where each starts, in elements. The other offsets are then in
    /// a dense copy, but for those of the lines.
    pub cast_runs: Option<(usize, Vec<isize>)>,
}

impl Layout {
    /// For a brick with so many `turns` of each axis, in all of its lanes. Each thread keeps its latest, since
    /// prepared programs are cached, and have to be small.
    pub fn of(shape: &Shape, turns: Lens) -> Rc<Self> {
        type Recent = VecDeque<(Lens, Shape, Rc<Layout>)>;
        thread_local!(static RECENT: RefCell<Recent> = RefCell::default());
        RECENT.with_borrow_mut(|recent| {
            if let Some((.., layout)) = recent.iter().find(|own| own.0 == turns && own.1 == *shape)
            {
                return layout.clone();
            }
            let layout = Rc::new(Self::new(shape, &turns));
            recent.truncate(MOST_KEPT - 1);
            recent.push_front((turns, shape.clone(), layout.clone()));
            layout
        })
    }

    fn new(shape: &Shape, turns: &Lens) -> Self {
        let in_bytes = |(axis, &len): (&Axis<3>, _)| Axis {
            len,
            strides: std::array::from_fn(|own| {
                axis.strides[own] * shape.stored[own].size() as isize
            }),
        };
        let mut axes: Vec<_> = shape.axes.iter().zip(turns).map(in_bytes).collect();
        let mut tensors = [LHS, RHS, OUT].map(|own| Share::new(&mut axes, own, shape));
        axes[shape.lane_axis].len = turns[shape.lane_axis].div_ceil(shape.lanes);
        for own in (0..3).filter(|&own| shape.is_staged(own)) {
            tensors[own].stage(&mut axes, own, shape);
        }

        let group = |test: &dyn Fn([bool; 3]) -> bool, order: usize| {
            let own = axes.iter().filter(|axis| test(axis.strides.map(|stride| stride != 0)));
            listed(&own.copied().collect::<Axes<3>>().in_order_of(order))
        };
        let columns = group(&|has| !has[LHS], RHS);
        let is_row = |has: [bool; 3]| !has[RHS] && columns.len() > 1;
        let batches = group(&|has| has[LHS] && has[OUT] && !is_row(has), RHS);
        let lists = [batches, group(&is_row, LHS), columns, group(&|has| !has[OUT], RHS)];

        let is_ragged = shape.adds_lanes() && !turns[shape.lane_axis].is_multiple_of(shape.lanes);
        let Axis { len, strides } = axes.remove(shape.lane_axis);
        let repeats = [LHS, RHS].map(|own| {
            let vectors = if is_ragged { listed(&in_memory_order(&axes, own)) } else { Vec::new() };
            vectors.into_iter().map(|[at]| at + (len - 1) as isize * strides[own]).collect()
        });
        Self { tensors, lists, repeats }
    }
}

impl Share {
    /// Gives `axes` the strides of the copy, if it is cast.
    fn new(axes: &mut [Axis<3>], own: usize, shape: &Shape) -> Self {
        let size = shape.stored[own].size();
        let mut share = Self { lines: lines(axes, own, size), ..Self::default() };
        if shape.stored[own] != shape.dtype {
            let (run, outer) = runs(axes, own, size);
            let starts = listed(&outer).into_iter().map(|[start]| start / size as isize);
            share.cast_runs = Some((run, starts.collect()));
            let mut inside = shape.dtype.size();
            for axis in innermost_first(axes, own) {
                (axes[axis].strides[own], inside) = (inside as isize, inside * axes[axis].len);
            }
        }
        Self { pitch: axes[shape.lane_axis].strides[own] as usize, ..share }
    }

    /// Lays a stage out in the order of memory, and gives `axes` its strides.
    fn stage(&mut self, axes: &mut [Axis<3>], own: usize, &Shape { lanes, dtype, .. }: &Shape) {
        let ((run, outer), vector) = (runs(axes, own, dtype.size()), lanes * dtype.size());
        // An odd pitch keeps the runs out of each other's cache sets.
        let pitch = if run >= lanes { run | 1 } else { run };
        self.len = run.min(lanes);
        self.stage_bytes = (outer.count() * pitch + lanes) * vector;
        for (index, [start]) in listed(&outer).into_iter().enumerate() {
            // The last square overlaps the one before.
            for turn in (0..run).step_by(lanes).map(|turn| turn.min(run - self.len)) {
                let within = [turn * dtype.size(), (index * pitch + turn) * vector];
                self.starts.push([start + within[0] as isize, within[1] as isize]);
            }
        }
        let mut inside = 1;
        for axis in innermost_first(axes, own) {
            let vectors = if inside < run { inside } else { inside / run * pitch };
            axes[axis].strides[own] = (vectors * vector) as isize;
            inside *= axes[axis].len;
        }
    }
}

/// An offset in each line of a tensor, however it is aligned.
fn lines(axes: &[Axis<3>], own: usize, size: usize) -> Vec<isize> {
    let (run, outer) = runs(axes, own, size);
    let within = (0..run * size).step_by(CACHE_LINE).chain((run > 1).then(|| (run - 1) * size));
    listed(&outer)
        .into_iter()
        .flat_map(|[start]| within.clone().map(move |at| start + at as isize))
        .collect()
}

/// The indices of a tensor's axes.
fn innermost_first(axes: &[Axis<3>], own: usize) -> Vec<usize> {
    let mut order: Vec<_> = (0..axes.len()).filter(|&axis| axes[axis].strides[own] != 0).collect();
    order.sort_by_key(|&axis| axes[axis].strides[own]);
    order
}

fn in_memory_order(axes: &[Axis<3>], own: usize) -> Axes<1> {
    let alone = |axis: usize| Axis { len: axes[axis].len, strides: [axes[axis].strides[own]] };
    innermost_first(axes, own).into_iter().rev().map(alone).collect()
}

/// How many elements of a tensor are contiguous, and the axes around those.
fn runs(axes: &[Axis<3>], own: usize, size: usize) -> (usize, Axes<1>) {
    let axes = in_memory_order(axes, own);
    match axes.inner() {
        Axis { len, strides } if strides == [size as isize] => (len, axes.outer()),
        _ => (1, axes),
    }
}

/// The offsets of every turn.
fn listed<const N: usize>(axes: &Axes<N>) -> Vec<[isize; N]> {
    let mut list = Vec::with_capacity(axes.count());
    list.push([0; N]);
    for axis in axes.iter().rev() {
        for earlier in 0..list.len() * (axis.len - 1) {
            list.push(std::array::from_fn(|own| list[earlier][own] + axis.strides[own]));
        }
    }
    list
}
