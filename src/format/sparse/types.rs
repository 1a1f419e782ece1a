//! What the tensors of a sparse array must be, whatever they hold.

use crate::error::{Result, error};
use crate::tensor::{Shown, TensorType};

/// Finds what is wrong with the tensors' types. `indptr` makes it CSR.
pub fn check_types(
    shape: &[usize],
    values: &TensorType,
    indices: &TensorType,
    indptr: Option<&TensorType>,
) -> Result<()> {
    let &[count] = values.shape() else {
        return Err(error!(
            Invalid,
            "'values' is a list, and not of shape {}",
            Shown(values.shape())
        )
        .at("values"));
    };
    let expect = |field: &str, ty: &TensorType, wanted: &[usize], meaning: &str| {
        // Empty lists show neither their dtype nor all their axes.
        let both_empty = ty.elements() == 0 && wanted.contains(&0);
        if !both_empty && ty.shape() != wanted {
            let (given, wanted) = (Shown(ty.shape()), Shown(wanted));
            return Err(error!(
                Invalid,
                "'{field}' has shape {given}, and needs {wanted}: {meaning}"
            )
            .at(field));
        }
        if !both_empty && !ty.dtype.is_integer() {
            return Err(error!(Invalid, "'{field}' holds integers, not {}", ty.dtype).at(field));
        }
        Ok(())
    };
    match (indptr, shape) {
        (None, _) => expect(
            "indices",
            indices,
            &[shape.len(), count],
            "a row for each axis, and a column for each value",
        ),
        (Some(indptr), [rows, _]) => {
            expect(
                "indptr",
                indptr,
                &[rows.saturating_add(1)],
                "where each row starts, and where the last ends",
            )?;
            expect("indices", indices, &[count], "with 'indptr', the column of each value")
        }
        _ => Err(error!(
            Invalid,
            "with 'indptr' the array is a matrix, and not of shape {}",
            Shown(shape)
        )
        .at("shape")),
    }
}
