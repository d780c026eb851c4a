"""One layout of xarray objects, whichever sampler made the draws."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from auglm.specification.run import Run
from auglm.specification.specification import CLASS, ROW, Posterior, Specification
from auglm.terms.base import storable

SAMPLE_DIMS = ("chain", "draw")


def row_coordinate(index: pd.Index) -> np.ndarray:
    """The frame's own labels. Those of a MultiIndex become tuples, since its levels' names could clash with dims."""
    return np.array(index.to_flat_index())


def labelled(
    values: np.ndarray, name: str, index: pd.Index | None = None, classes: Sequence[str] | None = None
) -> xr.DataArray:
    """Values shaped (chain, draw), (chain, draw, row) or (chain, draw, row, class)."""
    coords: dict[str, Any] = dict(zip(SAMPLE_DIMS, map(np.arange, values.shape), strict=False))
    if index is not None:
        coords[ROW] = row_coordinate(index)
    if values.ndim == 4:
        coords[CLASS] = np.array(classes, dtype=object)
    return xr.DataArray(values, coords, list(coords), name)


def spaced(array: xr.DataArray, length: int) -> xr.DataArray:
    """Label draws that were thinned from chains of this length by their places there, so that xarray aligns them."""
    return array.assign_coords(draw=array["draw"] * (length // array.sizes["draw"]))


def by_row(values: np.ndarray, name: str, specification: Specification) -> xr.DataArray:
    """One value for each training row."""
    return xr.DataArray(values, {ROW: row_coordinate(specification.rows.index)}, [ROW], name)


def responses(values: np.ndarray, specification: Specification, index: pd.Index) -> xr.DataArray:
    """Simulated responses, which for labelled outcomes are positions in the attribute `classes`."""
    return labelled(values, specification.response_name, index).assign_attrs(_classes(specification))


def _classes(specification: Specification) -> dict[str, list[str]]:
    return {"classes": list(classes)} if (classes := specification.outcome.classes) else {}


def parameter_group(specification: Specification, posterior: Posterior) -> xr.Dataset:
    coords = dict(zip(SAMPLE_DIMS, map(np.arange, next(iter(posterior.values())).shape), strict=False))
    for variable in specification.variables:
        coords |= {dim: np.array(values, dtype=object) for dim, values in variable.coords.items()}
    return xr.Dataset({v.name: ((*SAMPLE_DIMS, *v.dims), posterior[v.name]) for v in specification.variables}, coords)


def observed_group(specification: Specification) -> xr.Dataset:
    y = specification.outcome.y.astype(np.int64 if specification.family.discrete else float)
    return by_row(y, specification.response_name, specification).assign_attrs(_classes(specification)).to_dataset()


def latent_names(keys: Sequence[str]) -> dict[str, str]:
    """The name in `idata` of each of `Run.latent`, which has one entry for each main predictor."""
    return {key: storable(key) for key in keys}


def build_idata(specification: Specification, run: Run) -> xr.DataTree:
    """The arrays are the run's own, not copies."""
    attrs = {
        "inference_library": "auglm",
        "inference_library_version": version("auglm"),
        "sampler": run.sampler,
        "method": run.method,
        "transitions_per_draw": run.transitions_per_draw,
        **{f"{stage}_seconds": seconds for stage, seconds in run.seconds.items()},
    }
    posterior = parameter_group(specification, run.posterior).assign_attrs(attrs)
    # ArviZ's plots look for "diverging", and the compiled samplers have no divergences.
    stats = {"diverging": np.zeros([posterior.sizes[dim] for dim in SAMPLE_DIMS], bool)} | run.stats
    groups = {
        "posterior": posterior,
        "sample_stats": xr.Dataset({name: labelled(values, name) for name, values in stats.items()}),
        "observed_data": observed_group(specification),
    }
    if run.latent:
        names, index = latent_names(list(run.latent)), specification.rows.index
        groups["latent"] = xr.Dataset({name: labelled(run.latent[key], name, index) for key, name in names.items()})
    return xr.DataTree.from_dict(groups)
