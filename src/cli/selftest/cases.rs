//! What the selftest runs: every kernel, in every dtype, on each kind of shape.

use super::requests::{Case, Request};
use crate::plan::cumulative::{self, Cumulative};
use crate::plan::einsum::{Einsum, Equation};
use crate::plan::graph::{
    Argument, Direction, Elementwise, Graph, Node, Operator, Scan, State, Stream, Work,
};
use crate::plan::reduce::{AxisChoice, Extras, Op, Reduction};
use crate::program::Precision;
use crate::tensor::{DType, TensorType};

const REDUCTION_SHAPES: [(&str, &[usize], &[i64]); 9] = [
    ("one long row", &[150_001], &[0]),
    ("odd rows", &[19, 1001], &[1]),
    ("short rows", &[300, 16], &[1]),
    ("short odd rows", &[300, 3], &[1]),
    ("wide columns", &[300, 132], &[0]),
    ("narrow columns", &[9000, 4], &[0]),
    ("odd columns", &[21, 37, 3], &[1]),
    ("separated axes", &[70, 33, 16], &[0, 2]),
    ("no axes", &[5, 61], &[]),
];

/// Each fold in each of its variants, with `ord` where it takes one.
const OPS: [(&str, Option<f64>); 21] = [
    ("sum", None),
    ("nanmean", None),
    ("prod", None),
    ("min", None),
    ("nanmax", None),
    ("var", None),
    ("nanstd", None),
    ("nanargmin", None),
    ("argmax", None),
    ("all", None),
    ("any", None),
    ("count_nonzero", None),
    ("sum_square", None),
    ("logsumexp", None),
    ("norm", Some(2.0)),
    ("norm", Some(1.0)),
    ("norm", Some(3.0)),
    ("norm", Some(-1.5)),
    ("norm", Some(f64::INFINITY)),
    ("norm", Some(f64::NEG_INFINITY)),
    ("norm", Some(0.0)),
];

const PRODUCTS: [(&str, &str, &[&[usize]]); 14] = [
    ("matrix product", "ij,jk->ik", &[&[70, 45], &[45, 130]]),
    ("matrix product", "ji,kj->ki", &[&[45, 70], &[33, 45]]),
    ("long product", "ji,jk->ik", &[&[1500, 9], &[1500, 17]]),
    ("batched product", "bij,bkj->bik", &[&[5, 20, 31], &[5, 18, 31]]),
    ("permuted product", "aibj,jcid->dbca", &[&[9, 4, 10, 5], &[5, 3, 4, 11]]),
    ("matrix-vector", "ij,j->i", &[&[200, 97], &[97]]),
    ("matrix-vector", "j,jab->ba", &[&[300], &[300, 7, 9]]),
    ("dot product", "i,i->", &[&[20_001], &[20_001]]),
    ("tiny products", "bij,bjk->bik", &[&[500, 3, 3], &[500, 3, 3]]),
    ("elementwise product", "ij,ji->ij", &[&[40, 50], &[50, 40]]),
    ("chain", "ij,jk,kl->li", &[&[20, 30], &[30, 9], &[9, 40]]),
    ("transpose", "abc->cab", &[&[7, 11, 150]]),
    ("transpose", "abc->bac", &[&[7, 11, 50]]),
    ("diagonal", "iji->ji", &[&[30, 5, 30]]),
];

fn ty(dtype: DType, shape: &[usize]) -> TensorType {
    TensorType::new(dtype, shape).expect("a modest shape")
}

fn reduction((name, ord): (&str, Option<f64>), axes: &[i64]) -> Reduction {
    Reduction {
        ord,
        ..Reduction::new(Op::parse(name).expect("a known op"), AxisChoice::Several(axes.into()))
    }
}

fn reduce(
    family: &str,
    request: Reduction,
    extras: Extras<usize>,
    inputs: Vec<TensorType>,
) -> Case {
    let name = format!("{} over {:?}, ord {:?}", request.op, request.axis, request.ord);
    Case {
        family: format!("reduce: {family}"),
        name,
        request: Request::Reduce(request, extras),
        inputs,
    }
}

fn einsum(
    family: &str,
    subscripts: &str,
    dtype: DType,
    shapes: &[&[usize]],
    adjust: impl Fn(&mut Einsum),
) -> Case {
    let mut request = Einsum::new(Equation::parse(subscripts).expect("valid subscripts"));
    adjust(&mut request);
    let (family, name) =
        (format!("einsum: {family}"), format!("{subscripts}, dtype {:?}", request.dtype));
    Case {
        family,
        name,
        request: Request::Einsum(request),
        inputs: shapes.iter().map(|shape| ty(dtype, shape)).collect(),
    }
}

fn node(operator: Operator, inputs: &[&str], outputs: &[&str]) -> Node {
    let (inputs, outputs) = (
        inputs.iter().map(|&name| Argument::Name(name.into())),
        outputs.iter().map(|&name| name.into()),
    );
    Node::Apply {
        operator,
        inputs: inputs.collect(),
        extras: Vec::new(),
        outputs: outputs.collect(),
    }
}

/// Its inputs are `a`, `b` and `c`.
fn graph(family: &str, name: &str, work: Work, inputs: Vec<TensorType>) -> Case {
    let graph = Graph {
        inputs: ["a", "b", "c"][..inputs.len()].iter().map(|&name| name.into()).collect(),
        work,
    };
    Case {
        family: format!("graph: {family}"),
        name: name.into(),
        request: Request::Graph(graph),
        inputs,
    }
}

fn reductions(cases: &mut Vec<Case>) {
    // Shapes vary slowest, so that neighbouring cases need different modules and compile side by side.
    for (index, (family, shape, axes)) in REDUCTION_SHAPES.into_iter().enumerate() {
        for (number, op) in OPS.into_iter().enumerate() {
            cases.extend(DType::ALL.map(|dtype| {
                reduce(family, reduction(op, axes), Extras::default(), vec![ty(dtype, shape)])
            }));
            // Masks and states are the same code in every module, so the dtypes take turns.
            let dtype = DType::ALL[(number + 7 * index) % DType::ALL.len()];
            let inputs = vec![ty(dtype, shape), ty(DType::Bool, &shape[index % 2..])];
            cases.push(reduce(
                "masked",
                reduction(op, axes),
                Extras { mask: Some(1), initial: None },
                inputs,
            ));
        }
    }
    for dtype in DType::ALL {
        for op in OPS {
            let case = reduce(
                "in pieces",
                reduction(op, &[0]),
                Extras::default(),
                vec![ty(dtype, &[40, 5]); 2],
            );
            cases.push(Case { request: Request::InPieces(reduction(op, &[0])), ..case });
        }
        for name in ["sum", "prod", "min", "nanmax"] {
            let inputs = vec![ty(dtype, &[3, 40]), ty(dtype, &[40])];
            cases.push(reduce(
                "initial",
                reduction((name, None), &[0]),
                Extras { mask: None, initial: Some(1) },
                inputs,
            ));
        }
    }
    let truncating = Reduction { dtype: Some(DType::I64), ..reduction(("std", None), &[0]) };
    cases.push(reduce("integer dtype", truncating, Extras::default(), vec![ty(DType::I8, &[50])]));
}

fn cumulatives(cases: &mut Vec<Case>) {
    for dtype in DType::ALL {
        for ((name, ..), (shape, axis)) in
            cumulative::OPS.into_iter().flat_map(|op| [(op, ([1500, 2], 0)), (op, ([140, 9], 1))])
        {
            let mut request = Cumulative::parse(name).expect("a known op");
            (request.axis, request.reverse) = (Some(axis), axis == 1);
            let (family, inputs) = ("cumulative".into(), vec![ty(dtype, &shape)]);
            cases.push(Case {
                family,
                name: name.into(),
                request: Request::Cumulative(request),
                inputs,
            });
        }
    }
}

fn products(cases: &mut Vec<Case>) {
    for (family, subscripts, shapes) in PRODUCTS {
        cases.extend(DType::ALL.map(|dtype| einsum(family, subscripts, dtype, shapes, |_| {})));
    }
    let (_, product, matrices) = PRODUCTS[0];
    cases.push(einsum("tf32", product, DType::F32, matrices, |request| {
        request.precision = Precision::Tf32
    }));
    for dtype in DType::ALL {
        cases.extend(DType::ALL.map(|to| {
            einsum("cast", "ij->ji", dtype, &[&[9, 31]], |request| request.dtype = Some(to))
        }));
        cases.push(einsum(
            "sliced",
            "ij,jk,ki->",
            dtype,
            &[&[6, 9], &[9, 10], &[10, 6]],
            |request| request.memory_limit = Some(20),
        ));
    }
}

fn graphs(cases: &mut Vec<Case>) {
    let one_node = |node, outputs: &[&str]| Work::Nodes {
        nodes: vec![node],
        outputs: outputs.iter().map(|&name| name.into()).collect(),
    };
    for dtype in DType::ALL {
        for op in Elementwise::ALL {
            let inputs = [&[3, 50][..], &[50], &[3, 1]][..op.arity]
                .iter()
                .map(|shape| ty(dtype, shape))
                .collect();
            let work = one_node(
                node(Operator::Elementwise(op), &["a", "b", "c"][..op.arity], &["y"]),
                &["y"],
            );
            cases.push(graph("elementwise", op.name, work, inputs));
        }
        let top = node(
            Operator::TopK { axis: 1, k: 5, largest: dtype.size() != 4 },
            &["a"],
            &["y", "index"],
        );
        cases.push(graph(
            "topk",
            "nan last",
            one_node(top, &["y", "index"]),
            vec![ty(dtype, &[3, 301])],
        ));

        let stream = |name: &str, from: &str, axis| Stream {
            name: name.into(),
            from: from.into(),
            direction: Direction { axis, reverse: axis == 1 },
        };
        let add = Operator::Elementwise(Elementwise::find("add").expect("a known op"));
        let scan = Scan {
            states: vec![State {
                name: "h".into(),
                initial: Argument::Name("a".into()),
                next: Argument::Name("next".into()),
            }],
            sequences: vec![stream("x", "b", 0)],
            body: vec![node(add, &["h", "x"], &["next"])],
            collect: vec![stream("ys", "next", 1)],
            length: None,
        };
        cases.push(graph(
            "scan",
            "running sum",
            Work::Scan(scan),
            vec![ty(dtype, &[7]), ty(dtype, &[5, 7])],
        ));
    }
}

fn small() -> Vec<Case> {
    let mut cases = Vec::new();
    [reductions, cumulatives, products, graphs].into_iter().for_each(|add| add(&mut cases));
    // What is left out is what NumPy refuses too, such as the maximum of complex numbers.
    cases.retain(|case| {
        !((case.inputs[0].dtype.is_complex() || case.inputs[0].dtype == DType::Bool)
            && case.plan().is_err())
    });
    cases
}

pub fn all() -> Vec<Case> {
    let large_reduction = |op, shape: &[usize], axes| {
        reduce("large", reduction((op, None), axes), Extras::default(), vec![ty(DType::F32, shape)])
    };
    // These fill a large GPU several times over, and both staging buffers in both directions.
    let large = [
        large_reduction("sum", &[2048, 2051], &[0, 1]),
        large_reduction("argmax", &[2048, 2052], &[0]),
        einsum("large", "ij->ji", DType::F64, &[&[1200, 1111]], |_| {}),
        einsum("large", "ij,jk->ik", DType::F32, &[&[512, 384], &[384, 640]], |_| {}),
    ];
    small().into_iter().chain(large).collect()
}

/// Of the small cases: einsums and graphs in `float32` and `int32`, and three folds in `float32`.
pub fn sample() -> Vec<Case> {
    let wanted = |case: &Case| match (&case.request, case.inputs[0].dtype) {
        (Request::Einsum(..) | Request::Graph(_), dtype) => {
            [DType::F32, DType::I32].contains(&dtype)
        }
        (_, dtype) => {
            dtype == DType::F32
                && ["sum ", "nanstd", "argmax"]
                    .iter()
                    .any(|op| format!("{} ", case.name).starts_with(op))
        }
    };
    small().into_iter().filter(wanted).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::device::cuda::{Module, kernels_used};
    use crate::program::Plan;

    #[test]
    fn the_cases_launch_every_kernel_and_only_known_ones() {
        let kernels_of = |case: &Case| match case.plan().unwrap() {
            Plan::Whole(program) => kernels_used(&program, 132),
            Plan::Pieces(_) => Vec::new(),
        };
        let used: HashSet<_> = all().iter().flat_map(kernels_of).collect();
        let kernels = |module: Module| module.kernels().iter().map(move |&kernel| (module, kernel));
        let mut known: HashSet<_> = Module::all().into_iter().flat_map(kernels).collect();
        // An item of 16 bytes fills a load by itself.
        known.retain(|&(module, kernel)| {
            !(kernel == "reduce_wide_columns" && module.to_string().contains("c128"))
        });
        let differences: Vec<_> = known.symmetric_difference(&used).collect();
        assert!(differences.is_empty(), "{differences:?}");
    }
}
