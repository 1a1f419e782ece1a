//! A real matrix times a complex one, as a real product in which the two parts are one more axis of columns. That
//! has half of the arithmetic, and spares the real operand its cast.

use super::super::Tuning;
use super::relaid::repays_copies;
use crate::program::{Contract, LHS, OUT, RHS};
use crate::tensor::{Axes, Axis};

/// Of the real operand. With fewer, it is little to cast, and the complex kernels are as quick.
const LEAST_ROWS: usize = 8;

pub fn real_product(step: &Contract, tuning: Tuning) -> Option<Contract> {
    let step = &if step.places[LHS].dtype.is_complex() { step.transposed() } else { step.clone() };
    let [real, complex, result] = step.places.map(|own| own.dtype);
    let suits = !real.is_complex()
        && complex.is_complex()
        && complex == result
        && repays_copies(step, tuning)
        && step.rows.count() >= LEAST_ROWS;
    let doubled = |axes: &Axes<3>| axes.map(|[lhs, rhs, out]| [lhs, 2 * rhs, 2 * out]);
    let parts = Axes::from_iter([Axis { len: 2, strides: [0, 1, 1] }]);
    suits.then(|| Contract {
        places: [step.places[LHS], step.places[RHS].as_parts(), step.places[OUT].as_parts()],
        batch: doubled(&step.batch),
        rows: doubled(&step.rows),
        columns: doubled(&step.columns.in_order_of(OUT)).around(&parts),
        depth: doubled(&step.depth),
        precision: step.precision,
    })
}
