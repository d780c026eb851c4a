"""A fit as one netCDF file: its `idata`, and a group with what it takes to build the model again. No pickle."""

import io
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import pandas as pd
import xarray as xr

from auglm.display.equations import describe_model
from auglm.display.markup import text_lines
from auglm.families import get_family
from auglm.formula import build_design
from auglm.plain_data import decode, encode
from auglm.posterior.datatree import SAMPLE_DIMS, latent_names, row_coordinate
from auglm.priors.prior import Prior
from auglm.safe_files import add_checksums, check_text_heaps, verify_checksums, write_whole
from auglm.specification.build import specify
from auglm.specification.run import Run
from auglm.specification.specification import ROW, Specification
from auglm.version_1 import defaults_of_version_1

FORMAT_VERSION = 2
_VERSION, _GROUP = "auglm_format_version", "auglm"


class Saved(NamedTuple):
    specification: Specification
    run: Run
    idata: xr.DataTree


def save(path: str | os.PathLike[str], specification: Specification, run: Run, idata: xr.DataTree) -> None:
    """The file appears whole or not at all, and an earlier one stays until then."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: the folder {target.parent} does not exist.")
    _check_untouched(specification, run, idata)
    tree = _relabelled(idata, _storable_labels)
    tree.attrs[_VERSION] = FORMAT_VERSION
    tree[_GROUP] = _model_group(specification, run)
    write_whole(target, _as_netcdf(tree))


def _as_netcdf(tree: xr.DataTree) -> memoryview:
    """The file is made in memory, because HDF5 crashes Python after a write to disk has failed."""
    tree = tree.copy()
    for node in tree.subtree:
        for variable in node.variables.values():
            if variable.dtype.kind in "iufbmM" and variable.ndim and variable.size:
                variable.encoding |= {"fletcher32": True, "contiguous": False}
    tree.to_netcdf(content := io.BytesIO(), engine="h5netcdf")
    with h5py.File(content, "r+") as file:
        add_checksums(file[_GROUP])
    return content.getbuffer()


def load(path: str | os.PathLike[str]) -> Saved:
    path = Path(path).expanduser()
    path.open("rb").close()  # so that a missing or forbidden file raises its usual error
    try:
        version, tree = _read(path)
    except (OSError, ValueError, KeyError, RuntimeError, TypeError, OverflowError) as error:
        raise ValueError(f"{path} is truncated, damaged or not a netCDF-4 file: {error}") from error
    if tree is None and isinstance(version, np.integer) and version > FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}, but this auglm reads {FORMAT_VERSION}. Upgrade auglm.")
    if tree is None:
        raise ValueError(f"{path} is a netCDF file, but not one from fit.save(). Try arviz.from_netcdf.")
    try:
        return _rebuild(tree, version)
    except (KeyError, ValueError, TypeError, IndexError, AttributeError) as error:
        raise ValueError(f"{path} is damaged, or was changed after auglm saved it: {error!r}") from error


def _read(path: Path) -> tuple[Any, xr.DataTree | None]:
    """The file's format version, and its content if we can read that version."""
    with h5py.File(path) as file:
        version = np.squeeze(file.attrs[_VERSION])[()] if _VERSION in file.attrs else 0
        if not (isinstance(version, np.integer) and 1 <= version <= FORMAT_VERSION):
            return version, None
        check_text_heaps(path)
        verify_checksums(file[_GROUP])
    # Times take the coarsest unit that holds them. In xarray's default, nanoseconds, they span only 1678 to 2261.
    with xr.open_datatree(path, engine="h5netcdf", decode_times=xr.coders.CFDatetimeCoder(time_unit="s")) as opened:
        return version, opened.load()


def _arrays(specification: Specification, run: Run) -> dict[str, np.ndarray]:
    """The run's arrays, by their paths in `idata`."""
    latent = {name: run.latent[key] for key, name in latent_names(list(run.latent)).items()}
    groups = {"posterior": run.posterior, "sample_stats": run.stats, "latent": latent}
    return {f"{group}/{name}": values for group, arrays in groups.items() for name, values in arrays.items()}


def _check_untouched(specification: Specification, run: Run, idata: xr.DataTree) -> None:
    if _GROUP in idata:
        raise ValueError(f"The saved file needs the name {_GROUP!r}. Rename that group of idata.")
    for path, values in _arrays(specification, run).items():
        group, name = path.split("/")
        held = idata.children[group].data_vars.get(name) if group in idata.children else None
        if held is None or not (held.data is values or np.array_equal(held, values, equal_nan=True)):
            raise ValueError(
                f"idata[{path!r}] was changed or removed, so the file would not give this fit back. "
                "`del fit.idata` restores it, without the groups that were added."
            )


def _storable_labels(labels: np.ndarray) -> np.ndarray:
    """Numbers, and times that ArviZ can read, stay as they are. The rest become text."""
    if labels.dtype.kind in "iufbm" or (labels.dtype.kind == "M" and _fit_in_nanoseconds(labels)):
        return labels
    return np.array([str(label) for label in labels], dtype=object)


def _fit_in_nanoseconds(times: np.ndarray) -> bool:
    """xarray reads times as 64-bit counts of nanoseconds, both from 1970 and from the first of them."""
    years = pd.DatetimeIndex(times).dropna().year
    return years.empty or (years.min() >= 1678 and years.max() <= 2261 and years.max() - years.min() < 292)


def _relabelled(tree: xr.DataTree, relabel: Callable[[np.ndarray], np.ndarray]) -> xr.DataTree:
    """A shallow copy, with other labels for the rows."""
    groups = {node.path: node.to_dataset(inherit=False) for node in tree.subtree}
    for path, group in groups.items():
        if ROW in group.coords:
            groups[path] = group.assign_coords({ROW: relabel(np.array(group.get_index(ROW)))})
    return xr.DataTree.from_dict(groups)


def _model_group(specification: Specification, run: Run) -> xr.Dataset:
    """Arrays are numbered and their names are kept in the JSON, since netCDF does not take every name."""
    frame, arrays = specification.design.frame, {}
    columns, levels = [], []
    plain: dict[str, np.ndarray] = {}
    for j, (name, column) in enumerate(frame.items()):
        is_factor = isinstance(column.dtype, pd.CategoricalDtype)
        arrays[f"column_{j}"] = (column.cat.codes if is_factor else column).to_numpy()
        columns.append({"name": name, "levels": column.cat.categories.tolist() if is_factor else None})
        columns[-1]["ordered"] = is_factor and bool(column.cat.ordered)
    for j in range(frame.index.nlevels):
        description, values = _encode_index(frame.index.get_level_values(j))
        levels.append(description)
        arrays |= {} if values is None else {f"index_{j}": values}
    record = {
        "formulas": specification.design.formulas,
        "family": specification.family.name,
        "link": specification.family.link.name,
        "priors": encode(specification.priors, plain),
        "defaults": encode([term.defaults for term in specification.terms], plain),
        "matrices": encode(specification.design.matrices, plain),
        "resolved_priors": text_lines(describe_model(specification).priors),
        "columns": columns,
        "dates": specification.design.dates,
        "index": levels,
        "run": {
            "sampler": run.sampler,
            "method": run.method,
            "seconds": run.seconds,
            "transitions_per_draw": int(run.transitions_per_draw),
            "stats": list(run.stats),
            "latent": list(run.latent),
        },
    }
    text = json.dumps(record, default=_as_json)
    variables = {name: ("position", values) for name, values in arrays.items()}
    variables |= {name: (f"entry_of_{name}", values) for name, values in plain.items()}
    return xr.Dataset(variables, attrs={"record": text})


def _as_json(value: Any) -> Any:
    return value.item() if isinstance(value, np.number | np.bool_) else str(value)


def _encode_index(index: pd.Index) -> tuple[dict[str, Any], np.ndarray | None]:
    """Numbers and times go in an array, and other labels in the JSON. A type that JSON lacks comes back as text."""
    if isinstance(index, pd.CategoricalIndex) and index.categories.dtype.kind in "mM":
        plain, values = _encode_index(index.astype(index.categories.dtype))
        return plain | {"categorical": True}, values
    description: dict[str, Any] = {"name": index.name, "dtype": str(index.dtype)}
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "iufbmM":
        return description, index.to_numpy().view(np.int64) if index.dtype.kind in "mM" else index.to_numpy()
    if isinstance(index, pd.DatetimeIndex):  # local times of long ago have offsets in seconds, which pandas misreads
        index = index.tz_convert("UTC")
    labels = [None if missing else label for label, missing in zip(index.tolist(), index.isna(), strict=True)]
    description["labels"] = json.loads(json.dumps(labels, default=_as_json))
    try:
        _decode_index(description, None)
    except TypeError, ValueError:
        description["dtype"] = "object"
    return description, None


def _decode_index(description: dict[str, Any], values: xr.DataArray | None) -> pd.Index:
    def hashable(label: Any) -> Any:
        return tuple(map(hashable, label)) if isinstance(label, list) else label

    dtype, name = description["dtype"], hashable(description["name"])
    if values is not None:
        index = pd.Index(values.to_numpy().astype(dtype), name=name)
    else:
        index = pd.Index(list(map(hashable, description["labels"])), dtype=dtype, name=name, tupleize_cols=False)
    return index.astype("category") if description.get("categorical") else index


def _frame(record: dict[str, Any], group: xr.Dataset) -> pd.DataFrame:
    levels = [_decode_index(description, group.get(f"index_{j}")) for j, description in enumerate(record["index"])]
    columns = {}
    for j, column in enumerate(record["columns"]):
        values = group[f"column_{j}"].to_numpy()
        if column["levels"]:
            values = pd.Categorical.from_codes(values, column["levels"], ordered=column.get("ordered", False))
        columns[column["name"]] = values
    return pd.DataFrame(columns, levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels))


def _specification(record: dict[str, Any], group: xr.Dataset, version: int) -> Specification:
    """The model with the default priors that it was fitted with, whatever they would be today."""
    design, family = (
        build_design(
            record["formulas"], _frame(record, group), record.get("dates", ()), decode(record.get("matrices"), group)
        ),
        get_family(record["family"], record["link"]),
    )
    if version == 1:
        priors = {key: Prior(prior["name"], **prior["parameters"]) for key, prior in record["priors"].items()}
        defaults = defaults_of_version_1(today := specify(design, family, priors))
    else:
        today, defaults = specify(design, family, decode(record["priors"], group)), decode(record["defaults"], group)
    return today.with_terms(term.with_defaults(own) for term, own in zip(today.terms, defaults, strict=True))


def _rebuild(tree: xr.DataTree, version: int) -> Saved:
    record = json.loads(tree[_GROUP].attrs["record"])
    specification = _specification(record, tree[_GROUP].to_dataset(), version)

    labels = row_coordinate(specification.rows.index)
    stored = _storable_labels(labels)
    idata = _relabelled(tree.drop_nodes(_GROUP), lambda found: labels if np.array_equal(found, stored) else found)
    del idata.attrs[_VERSION]

    posterior = {}
    for variable in specification.variables:
        draws = idata["posterior"][variable.name].transpose(*SAMPLE_DIMS, *variable.dims)
        if any(tuple(draws[dim].to_numpy().tolist()) != names for dim, names in variable.coords.items()):
            raise ValueError(f"the labels of {variable.name!r} are not those of the model")
        posterior[variable.name] = draws.to_numpy()
    settings = record["run"]
    settings.pop("converged", None)  # in older files
    stats = {name: idata["sample_stats"][name].to_numpy() for name in settings.pop("stats")}
    names = latent_names(settings.pop("latent"))
    latent = {key: idata["latent"][name].to_numpy() for key, name in names.items()}
    return Saved(specification, Run(posterior, stats=stats, latent=latent, **settings), idata)
