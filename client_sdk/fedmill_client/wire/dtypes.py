"""The element types that a tensor may have, by their safetensors names."""

from typing import Any

import ml_dtypes
import numpy as np

FLOATS: dict[str, np.dtype[Any]] = {
    "F64": np.dtype(np.float64),
    "F32": np.dtype(np.float32),
    "F16": np.dtype(np.float16),
    "BF16": np.dtype(ml_dtypes.bfloat16),
}
DTYPES: dict[str, np.dtype[Any]] = {
    **FLOATS,
    **{f"I{bits}": np.dtype(f"int{bits}") for bits in (64, 32, 16, 8)},
    **{f"U{bits}": np.dtype(f"uint{bits}") for bits in (64, 32, 16, 8)},
    "BOOL": np.dtype(np.bool_),
}
# NumPy and torch spell these alike: "float32", "bfloat16", "bool".
BY_NAME: dict[str, str] = {dtype.name: code for code, dtype in DTYPES.items()}


# A model can also hold the types below. Typed values and sites' data cannot.
COMPLEX = "C64"
FLOAT8: dict[str, np.dtype[Any]] = {
    "F8_E4M3": np.dtype(ml_dtypes.float8_e4m3fn),
    "F8_E4M3FNUZ": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "F8_E5M2": np.dtype(ml_dtypes.float8_e5m2),
    "F8_E5M2FNUZ": np.dtype(ml_dtypes.float8_e5m2fnuz),
    "F8_E8M0": np.dtype(ml_dtypes.float8_e8m0fnu),
}
ARRAY_DTYPES = {**DTYPES, COMPLEX: np.dtype(np.complex64), **FLOAT8}
PACKED_BITS = {"F4": 4, "F6_E2M3": 6, "F6_E3M2": 6}
BITS = {code: 8 * dtype.itemsize for code, dtype in ARRAY_DTYPES.items()} | PACKED_BITS
FROZEN_ONLY = {*FLOAT8, *PACKED_BITS}
"""Too coarse to average, so they are only ever carried as bytes."""
