//! Requests reach only the bricks that the estimates choose, and cannot tell whether they did.

use fastrand::Rng;
use half::f16;

use super::super::super::{Frame, Kernel, Simd, scratch};
use super::super::vector::Number;
use super::*;
use crate::cancel::Cancel;
use crate::program::{LHS, Place, Precision, RHS};
use crate::tensor::{C64, C128, DType, Element, Scalar};

/// Each tensor has its axes in an order of its own, and perhaps gaps between them.
fn random_axes(rng: &mut Rng, has_gaps: bool) -> (Vec<Axis<3>>, [usize; 3]) {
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
            let stride = inside + usize::from(has_gaps && rng.usize(..6) == 0);
            axis.strides[own] = stride as isize;
            stride * axis.len
        })
    });
    (axes, spans)
}

fn stored<T: Element, S: Element>(values: Vec<T>) -> Vec<S> {
    values.into_iter().map(T::cast).collect()
}

/// Multiplies as `T`. The others are how each tensor is stored.
fn check<T: Number, L: Element, R: Element, O: Element>(simd: Simd, rng: &mut Rng) {
    // Partial results are dense, and are not cast.
    let most_parts = if O::DTYPE == T::DTYPE { rng.usize(1..=3) } else { 1 };
    let (axes, spans) = random_axes(rng, most_parts == 1);
    let [lhs, rhs, out] = spans.map(|span| {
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
        lane_axis: 0,
        lens: lens.clone(),
        lanes: leaves.lanes,
        dtype,
        stored: [L::DTYPE, R::DTYPE, O::DTYPE],
        most_parts,
    };
    let (lhs, rhs, dtypes) = (stored::<T, L>(lhs), stored::<T, R>(rhs), shape.stored);
    let [mut out, expected] = [out.repeat(shape.tasks().0.count()), expected].map(stored::<T, O>);
    let places = [LHS, RHS, OUT].map(|buffer| Place { buffer, offset: 0, dtype: dtypes[buffer] });
    let kernel = Bricklayer::new(places, shape, leaves, simd);
    let addresses = vec![
        lhs.as_ptr().cast_mut().cast(),
        rhs.as_ptr().cast_mut().cast(),
        out.as_mut_ptr().cast(),
    ];
    let cancel = Cancel::default();
    let frame = Frame::new(addresses, &cancel);
    for task in 0..kernel.tasks() {
        // SAFETY: each tensor spans its axes.
        scratch::with(|scratch| unsafe { kernel.run(task, &frame, scratch) });
    }
    let total = |at: usize| {
        out.chunks(spans[OUT]).fold(T::default(), |sum, part: &[O]| sum.plus(part[at].cast()))
    };
    let is_right = (0..spans[OUT]).all(|at| total(at) == expected[at].cast());
    assert!(is_right, "{dtypes:?} with {}: {axes:?} in {lens:?}", simd.name());
}

#[test]
fn any_brick_gives_the_product() {
    let mut rng = Rng::with_seed(1);
    for simd in Simd::available() {
        for check in [
            check::<f32, f32, f32, f32>,
            check::<f64, f64, f64, f64>,
            check::<i32, i32, i32, i32>,
            check::<i64, i64, i64, i64>,
            check::<C64, C64, C64, C64>,
            check::<C128, C128, C128, C128>,
            check::<f32, f16, f16, f16>,
            check::<i32, i8, i8, i8>,
            check::<f32, f16, f16, f32>,
            check::<f64, f32, f64, f64>,
            check::<f64, f64, i8, f64>,
        ] {
            (0..60).for_each(|_| check(simd, &mut rng));
        }
    }
}

/// Of row-major tensors, whose labels have these `lens` from `a` on.
fn product(terms: [&str; 3], dtype: DType, lens: &[usize]) -> Contract {
    let len = |label: u8| lens[usize::from(label - b'a')];
    let axis = |label: u8| Axis {
        len: len(label),
        strides: terms.map(|term| match term.split_once(char::from(label)) {
            Some((_, inside)) => inside.bytes().map(len).product::<usize>() as isize,
            None => 0,
        }),
    };
    let lacking = |own: Option<usize>| {
        let axes = (b'a'..).take(lens.len()).map(axis);
        axes.filter(|axis| axis.strides.iter().position(|&stride| stride == 0) == own).collect()
    };
    Contract {
        places: [LHS, RHS, OUT].map(|buffer| Place { buffer, offset: 0, dtype }),
        batch: lacking(None),
        rows: lacking(Some(RHS)),
        columns: lacking(Some(LHS)),
        depth: lacking(Some(OUT)),
        precision: Precision::Highest,
    }
}

#[test]
fn only_awkward_orders_go_in_bricks() {
    use DType::{F16, F32, I8};
    let cases: [([&str; 3], DType, &[usize], bool); _] = [
        (["acd", "bcd", "dab"], F32, &[13, 2, 3, 2311], true),
        (["dca", "cbde", "dbae"], F32, &[3, 131, 9, 37, 2], true),
        (["cdaef", "bce", "afbd"], F32, &[3, 11, 3, 2, 2, 2203], true),
        (["dca", "cbd", "dab"], F32, &[2, 5, 9001, 3], true),
        (["ca", "cb", "ab"], F32, &[5, 7, 131_072], false),
        (["abc", "acd", "abd"], F32, &[8192, 16, 16, 16], false),
        (["abcd", "adbe", "acbe"], F32, &[4, 8, 197, 197, 48], false),
        (["acd", "bcd", "dab"], F16, &[13, 2, 3, 2311], true),
        (["abc", "acd", "abd"], I8, &[1000, 13, 27, 9], true),
        (["ac", "cb", "ab"], F16, &[1024, 1024, 1024], false),
        (["ac", "cb", "ab"], I8, &[2, 7115, 1024], false),
        (["ab", "ab", "ba"], F16, &[32_768, 67], false),
    ];
    for simd in Simd::available() {
        let tuning = Tuning {
            simd,
            threads: 2,
            prefetch: true,
            copy_bytes: 16 << 20,
            bypass_bytes: usize::MAX,
            rewrites: 0,
            repeats: 1.0,
        };
        for (terms, dtype, lens, is_awkward) in cases {
            let is_chosen = Bricks::new(&product(terms, dtype, lens), tuning).is_some();
            assert_eq!(
                is_chosen,
                is_awkward && simd.bytes() > 16,
                "{terms:?} with {}",
                simd.name()
            );
        }
    }
}
