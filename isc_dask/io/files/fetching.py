"""Get at a file that lies on a web server or in a zip archive."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath

import fsspec
from fsspec.core import OpenFile
from fsspec.utils import infer_compression

from isc_dask.io.files.locations import file_name, web_errors
from isc_dask.io.files.matrices import ZARR_MARKS
from isc_dask.model.text import listing


@contextmanager
def downloaded(file: OpenFile, parent: str | None) -> Iterator[OpenFile]:
    """One plain request, as a server need not offer ranges, and readers seek."""
    with tempfile.TemporaryDirectory(prefix="isc-dask-", dir=parent) as folder:
        path = os.path.join(folder, "download" + "".join(_suffixes(file.path)))
        with web_errors():
            file.fs.get_file(file.path, path)
        yield OpenFile(fsspec.filesystem("file"), path, compression=file.compression)


def _suffixes(url: str) -> list[str]:
    return [end for end in PurePosixPath(file_name(url)).suffixes[-2:] if end[1:].isalnum()]


def unzipped(file: OpenFile) -> OpenFile:
    """The one file or folder in an archive, or the whole archive if it is a Zarr store."""
    archive = fsspec.filesystem("zip", fo=OpenFile(file.fs, file.path))
    names = [name.rstrip("/") for name in archive.ls("", detail=False)]
    if set(ZARR_MARKS).intersection(names):
        return OpenFile(archive, "")
    members = [name for name in names if name not in ("__MACOSX", ".DS_Store")]
    if len(members) != 1:
        raise ValueError(
            f"The archive holds {listing(members) or 'nothing'}. "
            "Name one: 'zip://NAME::ARCHIVE.zip'."
        )
    return OpenFile(archive, members[0], compression=infer_compression(members[0]))
