"""Save a fitted model and its labels as a Zarr store; docs/store.md has the format."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from isc_dask.io.outputs import (
    Location,
    already_exists,
    check_parent,
    local_path,
    read_whole,
    replacing_folder,
    surviving,
)
from isc_dask.io.store.chunks import DamagedStoreError, damaged, read_array, write_array
from isc_dask.io.store.migration import from_version_1
from isc_dask.io.store.records import Packer
from isc_dask.io.store.schema import FITTED, PARAMS, VERSION
from isc_dask.model.fitted import Fitted
from isc_dask.model.text import listing

FORMAT = "isc-dask model"

_NO_LABEL = -2  # what other Zarr readers get for a lost chunk; 0 would pass for a label
_ENTRIES = {"zarr.json", "arrays", "labels", "leaves", ".DS_Store"}


def check_store_path(path: Location, *, overwrite: bool = False) -> None:
    """Raise what `save_model` would about this path, so that a long fit is not wasted."""
    target = local_path(path)
    check_parent(target)
    present = surviving(target)
    if not present.exists() or (present.is_dir() and not any(present.iterdir())):
        return
    try:
        _attributes(target)
    except ValueError as error:
        raise FileExistsError(
            f"{path} exists and is not a model's store, so it is never replaced."
        ) from error
    if not overwrite:
        raise already_exists(path)
    if others := sorted({entry.name for entry in present.iterdir()} - _ENTRIES):
        raise FileExistsError(f"Replacing {path} would delete {listing(others)} inside it.")


def save_model(
    path: Location,
    params: Mapping[str, Any],
    fitted: Fitted,
    labels: Any,
    leaves: Any = None,
    *,
    overwrite: bool = False,
) -> None:
    """Write the store, whole or not at all. `labels` and `leaves` are NumPy or Dask arrays."""
    check_store_path(path, overwrite=overwrite)
    packer = Packer()
    model = {"params": PARAMS.write(params, packer), "fitted": FITTED.write(fitted, packer)}
    with replacing_folder(local_path(path)) as draft:
        group = zarr.create_group(draft, zarr_format=3)
        model |= {
            "arrays": {
                dtype: write_array(group, draft, f"arrays/{dtype}", pool)
                for dtype, pool in packer.pools().items()
            },
            "labels": write_array(group, draft, "labels", labels, _NO_LABEL),
            "leaves": None
            if leaves is None
            else write_array(group, draft, "leaves", leaves, _NO_LABEL),
            "lazy_labels": not isinstance(labels, np.ndarray),
        }
        # Written last: a draft without these is no model.
        mark: dict[str, Any] = {"format": FORMAT, "version": VERSION, "sha256": _digest(model)}
        with zarr.config.set({"json_indent": None}):  # indents would be most of the file
            group.attrs.put({**mark, "model": model})
        check_store_path(path, overwrite=overwrite)  # it may have appeared meanwhile


def load_model(path: Location) -> tuple[dict[str, Any], Fitted, Any, Any]:
    """Return the parameters, the model, and the rows' labels and leaves, lazy if they were."""
    store = local_path(path)
    return read_whole(store, lambda: _load(store))


def _load(store: Path) -> tuple[dict[str, Any], Fitted, Any, Any]:
    version, model = _checked_model(store)
    try:
        pools = {
            dtype: read_array(store, f"arrays/{np.dtype(dtype).name}", checksums)
            for dtype, checksums in model["arrays"].items()
        }
        fitted = from_version_1(model, pools) if version == 1 else model["fitted"]
        lazy, checksums = model["lazy_labels"], model.get("leaves")
        labels = read_array(store, "labels", model["labels"], lazy)
        leaves = None if checksums is None else read_array(store, "leaves", checksums, lazy)
        return PARAMS.read(model["params"], pools), FITTED.read(fitted, pools), labels, leaves
    except DamagedStoreError:
        raise
    except (LookupError, TypeError, ValueError, FileNotFoundError) as error:
        raise damaged(store, error) from error


def _digest(model: Any) -> str:
    return hashlib.sha256(json.dumps(model, sort_keys=True).encode()).hexdigest()


def _attributes(store: Path) -> dict[str, Any]:
    if not surviving(store).exists():
        raise FileNotFoundError(f"No such model: {store}")
    try:
        attributes = zarr.open_group(surviving(store), mode="r", zarr_format=3).attrs.asdict()
    except (json.JSONDecodeError, UnicodeError) as error:
        raise damaged(store, "zarr.json is unreadable") from error
    except (ValueError, TypeError, KeyError, FileNotFoundError, NotADirectoryError):
        attributes = {}
    if attributes.get("format") != FORMAT:
        raise ValueError(f"{store} is not a model that isc-dask saved, or is incomplete.")
    return attributes


def _checked_model(store: Path) -> tuple[int, dict[str, Any]]:
    attributes = _attributes(store)
    if (version := attributes.get("version")) not in (1, VERSION):
        raise ValueError(
            f"The model {store} has format version {version!r}, and this isc-dask reads "
            f"versions 1 to {VERSION}. Upgrade isc-dask to read a newer one."
        )
    if _digest(attributes.get("model")) != attributes.get("sha256"):
        raise damaged(store, "zarr.json does not match its checksum")
    return version, attributes["model"]
