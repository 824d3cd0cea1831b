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
