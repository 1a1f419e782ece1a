//! Requests reach only the shapes that the estimates choose. These are any that the kernel should take.

use std::sync::atomic::AtomicUsize;

use fastrand::Rng;

use super::super::super::{Frame, Kernel, Simd, scratch};
use super::super::vector::Number;
use super::*;
use crate::cancel::Cancel;
use crate::program::{LHS, Place, RHS};
use crate::tensor::{C64, C128, Scalar};

/// Each tensor has its axes in an order of its own, and sometimes gaps between them.
fn random_axes(rng: &mut Rng) -> (Vec<Axis<3>>, [usize; 3]) {
    let mut axes: Vec<_> = (0..rng.usize(1..=4))
        .map(|index| {
            let lacking =
                rng.choice([LHS, OUT, 3, RHS].into_iter().take(if index == 0 { 3 } else { 4 }));
            let len = rng.usize(2..if index < 2 { 40 } else { 5 });
            Axis { len, strides: [LHS, RHS, OUT].map(|own| isize::from(Some(own) != lacking)) }
        })
        .collect();
    let spans = [LHS, RHS, OUT].map(|own| {
        let mut order: Vec<_> = axes.iter_mut().filter(|axis| axis.strides[own] != 0).collect();
        rng.shuffle(&mut order);
        order.into_iter().fold(1, |inside, axis| {
            let stride = inside + usize::from(rng.usize(..6) == 0);
            axis.strides[own] = stride as isize;
            stride * axis.len
        })
    });
    (axes, spans)
}

fn check<T: Number>(simd: Simd, rng: &mut Rng) {
    let (axes, spans) = random_axes(rng);
    let [lhs, rhs, mut out] = spans.map(|span| {
        let mut small = || f64::from(rng.i8(-3..=3));
        (0..span).map(|_| T::from_scalar(Scalar::Complex(small(), small()))).collect::<Vec<_>>()
    });
    let mut turns = vec![[0; 3]];
    for &Axis { len, strides } in &axes {
        let along = |from: [usize; 3]| {
            (0..len).map(move |turn| [0, 1, 2].map(|own| from[own] + turn * strides[own] as usize))
        };
        turns = turns.into_iter().flat_map(along).collect();
    }
    // The gaps keep what they held.
    let mut expected = out.clone();
    turns.iter().for_each(|at| expected[at[OUT]] = T::default());
    turns.iter().for_each(|at| {
        expected[at[OUT]] = expected[at[OUT]].plus(lhs[at[LHS]].times(rhs[at[RHS]]))
    });

    let (leaves, dtype) = (Leaves::new(T::DTYPE, simd), T::DTYPE);
    let mut lens: shape::Lens = axes.iter().map(|axis| rng.usize(1..=axis.len)).collect();
    lens[0] = rng.usize(1..=axes[0].len.div_ceil(leaves.lanes));
    let shape = Shape {
        axes: axes[..].into(),
        shared_out: 0,
        lens: lens.clone(),
        lanes: leaves.lanes,
        dtype,
        most_parts: 1,
    };
    let kernel = Bricklayer::new(
        [LHS, RHS, OUT].map(|buffer| Place { buffer, offset: 0, dtype }),
        shape,
        leaves,
    );
    let addresses = vec![
        lhs.as_ptr().cast_mut().cast(),
        rhs.as_ptr().cast_mut().cast(),
        out.as_mut_ptr().cast(),
    ];
    let frame = Frame { addresses, cancel: &Cancel::default(), refusal: AtomicUsize::new(0) };
    for task in 0..kernel.tasks() {
        // SAFETY: each tensor spans its axes.
        scratch::with(|scratch| unsafe { kernel.run(task, &frame, scratch) });
    }
    assert!(out == expected, "{dtype} with {}: {axes:?} in {lens:?}", simd.name());
}

#[test]
fn any_brick_gives_the_product() {
    let mut rng = Rng::with_seed(1);
    for simd in Simd::available() {
        for check in
            [check::<f32>, check::<f64>, check::<i32>, check::<i64>, check::<C64>, check::<C128>]
        {
            (0..60).for_each(|_| check(simd, &mut rng));
        }
    }
}
