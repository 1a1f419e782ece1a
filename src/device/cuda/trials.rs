//! The small programs that a GPU runs before any request's.

use bytes::Bytes;

use super::Gpu;
use crate::device::{Failure, run_alone};
use crate::program::{Builder, Contract, Precision, Step};
use crate::tensor::{Axes, Axis, DType, Tensor, TensorType};

/// Only a kernel that runs proves that the driver, the compiler and the card agree.
pub fn probe(gpu: &Gpu) -> Result<(), String> {
    let mut program = Builder::new(vec![]);
    let filled = program.fill(DType::U8, &[2], 7.0).and_then(|view| program.output("probe", &view));
    filled.map_err(|error| error.detail)?;
    let run = run_alone(gpu, &program.finish(), &[]).map_err(Failure::into_reason)?;
    match run.outputs[0].data()[..] {
        [7, 7] => Ok(()),
        _ => Err("a test kernel gave a wrong answer".into()),
    }
}

/// cuBLAS loads its kernels at their first use, which takes a good part of a second.
pub fn warm_up_cublas(gpu: &Gpu) -> Result<(), Failure> {
    const SIDE: usize = 64;
    let ty = TensorType::new(DType::F32, &[SIDE, SIDE])?;
    let mut program = Builder::new(vec![ty.clone()]);
    let (input, output) = (program.input(0), program.allocate(DType::F32, ty.shape())?);
    let axis = |strides| Axes::from_iter([Axis { len: SIDE, strides }]);
    let row = SIDE as isize;
    program.push(Step::Contract(Contract {
        places: [input.place(), input.place(), output.place()],
        batch: Axes::default(),
        rows: axis([row, 0, row]),
        columns: axis([0, 1, 1]),
        depth: axis([1, row, 0]),
        precision: Precision::Highest,
    }));
    program.output("warmth", &output)?;
    static ZEROS: [f32; SIDE * SIDE] = [0.0; SIDE * SIDE];
    let zeros = Tensor::new(ty, Bytes::from_static(bytemuck::cast_slice(&ZEROS)));
    run_alone(gpu, &program.finish(), &[zeros]).map(drop)
}
