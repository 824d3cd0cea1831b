"""Reads the declared columns of a Parquet file. A column of equally long lists is one more dimension."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from fedmill_client.data.columns import masked
from fedmill_client.data.declared import DataType
from fedmill_client.errors import DataError


def read(path: Path, declared: DataType) -> dict[str, NDArray[Any]]:
    try:
        with pq.ParquetFile(path) as file:
            names = [name for name in declared if name in file.schema_arrow.names]
            table = file.read(names)
    except pa.ArrowException as error:
        raise DataError("the file is not a whole Parquet file") from error
    return {name: _array(name, table[name].combine_chunks()) for name in names}


def _array(name: str, column: pa.Array) -> NDArray[Any]:
    if isinstance(column, pa.ExtensionArray):
        if isinstance(column, pa.FixedShapeTensorArray):
            return np.array(column.to_numpy_ndarray())
        column = column.storage
    if isinstance(column, pa.DictionaryArray):
        column = column.dictionary_decode()
    if column.null_count and not pa.types.is_floating(column.type):
        return masked(_array(name, column.drop_null()), np.asarray(column.is_null()))
    if pa.types.is_timestamp(column.type) and column.type.tz:
        column = pc.local_timestamp(column)
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return np.array(column.to_pylist(), np.str_)
    if not isinstance(column, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        return np.asarray(column.to_numpy(zero_copy_only=False, writable=True))
    lengths = pc.unique(pc.list_value_length(column)).to_pylist()
    if len(lengths) > 1:
        raise DataError(f"field {name!r} holds lists of different lengths", name)
    inner = _array(name, column.flatten())
    return inner.reshape(len(column), max(lengths, default=0), *inner.shape[1:])
