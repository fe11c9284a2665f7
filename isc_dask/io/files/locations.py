"""From paths, globs and URLs to files, and the names of their sites."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from glob import has_magic
from http import HTTPStatus
from pathlib import PurePosixPath
from typing import Any
from zipfile import BadZipFile

import fsspec
from fsspec.core import OpenFile
from fsspec.utils import infer_compression

from isc_dask.extras import require
from isc_dask.io.outputs import Location

_WEB = re.compile(r"(^|::)(https?)://")


def is_web(path: str) -> bool:
    return bool(_WEB.match(path))


@contextmanager
def web_errors() -> Iterator[None]:
    """Say what a server answered. The library's own words have the whole address."""
    aiohttp = require("aiohttp", "http")
    try:
        yield
    except (FileNotFoundError, aiohttp.ClientError, TimeoutError) as error:
        cause: Any = error
        while isinstance(cause, FileNotFoundError):  # fsspec's word for any failure
            cause = cause.__cause__
        if cause is None or getattr(cause, "status", None) == HTTPStatus.NOT_FOUND:
            raise FileNotFoundError("No such file: the server answered 404.") from None
        if isinstance(cause, aiohttp.ClientResponseError):
            raise OSError(f"The server answered {cause.status} {cause.message}.") from None
        raise OSError(f"The download failed: {str(cause) or 'it timed out'}") from None


def _file_system(location: str) -> tuple[Any, str]:
    name = file_name(location)
    try:
        if not (web := _WEB.search(location)):
            return fsspec.url_to_fs(location)
        # An archive is fetched in one request, as a server need not offer ranges.
        whole = {web[2]: {"cache_type": "all"}} if web[1] else {}
        with web_errors():
            return fsspec.url_to_fs(location, **whole)
    except (ImportError, BadZipFile) as error:
        raise ValueError(f"{name}: {error}") from error
    except OSError as error:
        if error.filename:
            raise
        raise OSError(f"{name}: {error}") from None


def expand(locations: Sequence[Location]) -> list[OpenFile]:
    files = {}
    for location in [os.fspath(each) for each in locations]:
        fs, path = _file_system(location)
        # A real name wins over a pattern: brackets are common in names.
        # A web server is asked on opening, as `exists` takes any refusal for an absent file.
        if (is_web(path) and "*" not in file_name(path)) or fs.exists(path):
            found = [path]
        else:
            found = sorted(fs.glob(path), key=natural_order) if has_magic(path) else []
        if not found:
            raise FileNotFoundError(f"No such file: {file_name(location)}")
        for match in found:
            compression = infer_compression(file_name(match))
            archive = location.partition("::")[2]  # two archives may hold the same name
            key = fs.unstrip_protocol(match), archive
            files[key] = OpenFile(fs, match, compression=compression)
    if not files:
        raise ValueError("No input file was given.")
    return list(files.values())


def file_name(path: str) -> str:
    """Drop a URL's password and query, which may hold a secret and would hide the extension."""
    return re.sub(r"://[^/]*@", "://", path.partition("?")[0]) if "://" in path else path


def uncompressed(file: OpenFile) -> PurePosixPath:
    path = PurePosixPath(file_name(file.path))
    return path.with_suffix("") if file.compression else path


def site_names(files: Sequence[OpenFile]) -> list[str]:
    """Name sites after their files, with as many folders as it takes to tell them apart."""
    stems = [uncompressed(file).with_suffix("").parts for file in files]
    whole = [PurePosixPath(file_name(file.path)).parts for file in files]
    for depth in range(1, max(map(len, whole)) + 1):
        for paths in (stems, whole):
            names = ["/".join(path[-depth:]) for path in paths]
            if len(set(names)) == len(names):
                return names
    return [f"{name}-{number}" for number, name in enumerate(names, start=1)]


def natural_order(path: str) -> list[Any]:
    """Sort part.2 before part.10."""
    return [int(run) if i % 2 else run for i, run in enumerate(re.split(r"(\d+)", path))]
