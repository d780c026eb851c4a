"""Nested values as JSON, with their arrays set apart, so that a file can hold them without knowing what they mean."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from auglm.priors.prior import Prior


def encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Arrays of numbers are added to `arrays`. Every JSON object has one key, which says what it stands for.

    Besides JSON's own types it takes tuples, arrays, sparse matrices, data frames and priors.
    """

    def each(*parts: Any) -> list[Any]:
        return [encode(part, arrays) for part in parts]

    match value:
        case np.number() | np.bool_():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case list():
            return each(*value)
        case tuple():
            return {"tuple": each(*value)}
        case Mapping():
            return {"dict": [each(*pair) for pair in value.items()]}
        case Prior():
            return {"prior": each(value.name, value.given)}
        case np.ndarray() if value.dtype.kind in "iufb":
            arrays[name := f"array_{len(arrays)}"] = value.ravel()
            return {"array": [name, list(value.shape)]}
        case np.ndarray():
            return {"labels": each(*value.tolist())}
        case pd.DataFrame():
            columns = [column.to_numpy() for _, column in value.items()]
            return {"frame": each(value.index.to_numpy(), value.columns.to_numpy(), columns)}
        case sparse.sparray() | sparse.spmatrix():
            entries = sparse.coo_array(value)
            return {"sparse": each(entries.data, entries.coords, entries.shape)}
    raise TypeError(f"A {type(value).__name__} cannot be saved.")


def decode(encoded: Any, arrays: Mapping[Any, Any]) -> Any:
    """A sparse matrix comes back as a CSR array."""
    if isinstance(encoded, list):
        return [decode(part, arrays) for part in encoded]
    if not isinstance(encoded, dict):
        return encoded
    ((kind, parts),) = encoded.items()
    match kind, decode(parts, arrays):
        case "tuple", parts:
            return tuple(parts)
        case "dict", pairs:
            return dict(pairs)
        case "prior", (name, parameters):
            return Prior(name, **parameters)
        case "array", (name, shape):
            return np.asarray(arrays[name]).reshape(shape)
        case "labels", labels:
            return np.array(labels, dtype=object)
        case "frame", (index, labels, columns):
            return pd.DataFrame(dict(enumerate(columns)), index).set_axis(labels, axis=1)
        case "sparse", (data, coords, shape):
            return sparse.csr_array((data, coords), shape)
    raise ValueError(f"{kind!r} is not a kind of value")
