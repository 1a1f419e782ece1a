//! What lowering and placement need to know of a GPU, and the times that they estimate from it.

use crate::program::{Contract, Cost, OUT, Step};
use crate::tensor::DType;

#[derive(Clone, Copy, Debug)]
pub struct Hardware {
    pub multiprocessors: usize,
    /// Bytes a second.
    pub bandwidth: f64,
    /// Single-precision operations a second, and how many times fewer in double.
    pub flops: f64,
    pub double_penalty: f64,
}

impl Hardware {
    /// Seconds for work whose arithmetic is in `dtype`.
    pub fn time(&self, cost: Cost, dtype: DType) -> f64 {
        let penalty = match dtype.real() {
            // Tensor cores, by a margin that even small cards reach.
            DType::F16 | DType::BF16 => 0.25,
            DType::F32 => 1.0,
            DType::F64 => self.double_penalty,
            _ => 8.0,
        };
        let arithmetic = (cost.flops + 2.0 * cost.operations) * penalty / (0.7 * self.flops);
        5e-6 + arithmetic.max(cost.bytes / (0.8 * self.bandwidth))
    }

    pub fn product_time(&self, product: &Contract) -> f64 {
        let halves = product.places[..OUT].iter().all(|operand| operand.dtype.is_half());
        let on_tensor_cores = halves && product.accumulator() == DType::F32;
        self.time(product.cost(), if on_tensor_cores { DType::F16 } else { product.accumulator() })
    }

    pub fn step_time(&self, step: &Step) -> f64 {
        match step {
            Step::Contract(product) => self.product_time(product),
            other => self.time(other.cost(), DType::F64),
        }
    }
}
