//! Dtypes, shapes, strided layouts and tensors. Knows nothing of operations or file formats.

mod axes;
mod dtype;
mod element;
mod key;
mod layout;

use std::sync::Arc;

use bytes::Bytes;

pub use axes::{Axes, Axis};
pub use dtype::{Class, DType};
pub(crate) use element::with_element;
pub use element::{C64, C128, Element, Scalar, Truth, round_to_odd};
pub use key::ContentKey;
pub use layout::{Layout, Order, Shape, Shown, TensorType, broadcast_shapes};

/// Dense elements in shared memory, which is immutable unless they are [expendable](Tensor::expendable).
#[derive(Clone, Debug)]
pub struct Tensor {
    ty: TensorType,
    data: Bytes,
    /// Of a stored tensor, which a device may therefore keep.
    key: Option<Arc<ContentKey>>,
    is_expendable: bool,
}

impl Tensor {
    /// Kernels rely on what is asserted here: `data` is as long as `ty` says, and aligned for it.
    pub fn new(ty: TensorType, data: Bytes) -> Self {
        assert_eq!(data.len(), ty.bytes(), "the bytes of {ty}");
        assert!(ty.dtype.is_aligned(&data), "the alignment of {ty}");
        Self { ty, data, key: None, is_expendable: false }
    }

    pub fn with_key(self, key: ContentKey) -> Self {
        Self { key: Some(Arc::new(key)), ..self }
    }

    /// Says that its bytes are for one run of one program, which may overwrite them. A stored tensor's never are.
    pub fn expendable(self) -> Self {
        Self { is_expendable: self.key.is_none(), ..self }
    }

    pub fn is_expendable(&self) -> bool {
        self.is_expendable
    }

    pub fn key(&self) -> Option<ContentKey> {
        self.key.as_deref().copied()
    }

    /// Whether a tensor with a key has other clones.
    pub fn is_shared(&self) -> bool {
        self.key.as_ref().is_some_and(|key| Arc::strong_count(key) > 1)
    }

    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    pub fn data(&self) -> &Bytes {
        &self.data
    }

    /// The elements in memory order.
    pub fn elements<T: Element>(&self) -> &[T] {
        assert_eq!(T::DTYPE, self.ty.dtype);
        // An empty `Bytes` may point anywhere.
        if self.data.is_empty() { &[] } else { bytemuck::cast_slice(&self.data) }
    }

    /// The elements in memory order, whatever the dtype.
    pub fn scalars(&self) -> Vec<Scalar> {
        with_element!(self.ty.dtype, T => {
            self.elements::<T>().iter().copied().map(T::to_scalar).collect()
        })
    }
}
