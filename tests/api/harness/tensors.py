"""The dtypes, and NumPy arrays to and from JSON tensor objects."""

import base64

import ml_dtypes
import numpy as np

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
HALVES = ["float16", "bfloat16"]
NARROW = [*HALVES, "bool", "int8", "uint8", "int16", "uint16"]
FLOATS = [*HALVES, "float32", "float64"]
COMPLEXES = ["complex64", "complex128"]
DTYPES = ["bool", *INTEGERS, *FLOATS, *COMPLEXES]
NPY_DTYPES = [name for name in DTYPES if name != "bfloat16"]

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


def f32(values):
    return np.array(values, "float32")


def is_complex(dtype):
    return np.dtype(dtype).kind == "c"


def is_inexact(dtype):
    return np.dtype(dtype).kind in "fc" or np.dtype(dtype) == BFLOAT16


def as_base64(array):
    encoded = base64.b64encode(array.tobytes()).decode()
    return {"dtype": array.dtype.name, "shape": list(array.shape), "base64": encoded}


def as_nested(array):
    if is_complex(array.dtype):
        data = np.stack([array.real, array.imag], axis=-1).tolist()
    else:
        data = (array.astype("float64") if is_inexact(array.dtype) else array).tolist()
    return {"dtype": array.dtype.name, "shape": list(array.shape), "data": data}


def as_flat(array):
    return as_nested(array.ravel()) | {"shape": list(array.shape)}


def to_array(tensor):
    """Reads a tensor object in any of the three encodings."""
    dtype, shape = np.dtype(tensor["dtype"]), tensor["shape"]
    if "base64" in tensor:
        return np.frombuffer(base64.b64decode(tensor["base64"]), dtype).reshape(shape)
    if not is_inexact(dtype):
        return np.array(tensor["data"], dtype).reshape(shape)
    # `float` reads the quoted "NaN" and "Infinity" too, and refuses null.
    numbers = np.array([float(n) for n in np.array(tensor["data"], object).ravel()])
    if is_complex(dtype):
        numbers = numbers.view("complex128")
    return numbers.astype(dtype).reshape(shape)


def assert_identical(actual, expected):
    """The same dtype, shape and bits."""
    expected = np.asarray(expected)
    same_type = (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert same_type and actual.tobytes() == expected.tobytes(), f"{actual!r} is not {expected!r}"
