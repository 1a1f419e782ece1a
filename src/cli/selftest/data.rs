//! The selftest's inputs, and its judgement of outputs.

use bytes::Bytes;
use ndarray::{ArrayViewD, Dimension};

use crate::tensor::{C128, Class, Element, Scalar, Shown, Tensor, TensorType, with_element};

struct Elements<T>(Vec<T>);

impl<T: Element> AsRef<[u8]> for Elements<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

/// The same on every run. Floats lie about 1, so that no sum cancels and a relative error means
/// something. Integers take all values, and are odd so that products do not wrap to zero.
pub fn inputs(types: &[TensorType], with_nan: bool) -> Vec<Tensor> {
    let mut random = fastrand::Rng::with_seed(1);
    let tensor = |ty: &TensorType| {
        let count = ty.elements();
        let mut value = || match ty.dtype.class() {
            Class::Bool => Scalar::Unsigned((random.u8(..16) == 0).into()),
            Class::Signed | Class::Unsigned => Scalar::Unsigned(random.u64(..) | 1),
            _ if with_nan && random.u8(..16) == 0 => Scalar::Float(f64::NAN),
            _ => Scalar::Complex(((random.f64() - 0.5) / 8.0).exp(), (random.f64() - 0.5) / 64.0),
        };
        let values = (0..count).map(|_| value());
        let data = with_element!(ty.dtype, T => {
            Bytes::from_owner(Elements(values.map(T::from_scalar).collect()))
        });
        Tensor::new(ty.clone(), data)
    };
    types.iter().map(tensor).collect()
}

/// The worst relative error as a share of `tolerance`, unless one is beyond it. Integers must be
/// equal, and NaN matches only NaN.
pub fn compare(found: &Tensor, expected: &Tensor, tolerance: f64) -> Result<f64, String> {
    let (shape, found, expected) = (expected.ty().shape(), found.scalars(), expected.scalars());
    let [found, expected] = [&found, &expected]
        .map(|scalars| ArrayViewD::from_shape(shape, scalars).expect("one plan made both"));
    let mut worst = 0f64;
    for ((index, &found), &expected) in found.indexed_iter().zip(&expected) {
        let (x, y) = (C128::from_scalar(found), C128::from_scalar(expected));
        let share = match expected {
            _ if found == expected || (x.is_nan() && y.is_nan()) => 0.0,
            Scalar::Signed(_) | Scalar::Unsigned(_) => f64::INFINITY,
            _ => (x - y).norm() / y.norm() / tolerance,
        };
        if share.is_nan() || share > 1.0 {
            return Err(format!("element {} is {found:?}, not {expected:?}", Shown(index.slice())));
        }
        worst = worst.max(share);
    }
    Ok(worst)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::DType;

    fn scalar<T: Element>(value: T) -> Tensor {
        Tensor::new(
            TensorType::new(T::DTYPE, &[]).unwrap(),
            Bytes::from_owner(Elements(vec![value])),
        )
    }

    #[test]
    fn wrong_answers_do_not_pass() {
        for (found, expected) in
            [(f64::NAN, 1.0), (1.0, f64::NAN), (1.0, f64::INFINITY), (1.001, 1.0), (1e-9, 0.0)]
        {
            assert!(
                compare(&scalar(found), &scalar(expected), 1e-6).is_err(),
                "{found} for {expected}"
            );
        }
        assert!(compare(&scalar(i64::MAX - 1), &scalar(i64::MAX), 1e-6).is_err());
        assert!(compare(&scalar(1.000_000_5), &scalar(1.0), 1e-6).is_ok());
        assert_eq!(inputs(&[TensorType::new(DType::F16, &[3]).unwrap()], false)[0].data().len(), 6);
    }
}
