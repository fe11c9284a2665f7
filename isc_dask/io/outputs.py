"""Check where a result may go, and put it there whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

Location = str | os.PathLike[str]
MOST_READS = 100  # of a folder that is replaced again and again
_Read = TypeVar("_Read")


def local_path(path: Location) -> Path:
    if not os.fspath(path):
        raise ValueError("A path is empty.")
    if "://" in os.fspath(path):
        raise ValueError("Models and results need a path on a local or mounted disk, not a URL.")
    return Path(path).expanduser().resolve()


def check_parent(target: Path) -> None:
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {target.parent} for {target.name}.")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"The folder {target.parent} is not writable.")


def already_exists(path: Location) -> FileExistsError:
    return FileExistsError(f"{path} exists. Give --overwrite (overwrite=True) to replace it.")


def check_output_file(path: Location, *, overwrite: bool) -> None:
    target = local_path(path)
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder.")
    if target.exists() and not overwrite:
        raise already_exists(path)
    check_parent(target)


def draft_beside(target: Path) -> Path:
    """On the same disk, so that renaming it is one step."""
    return target.with_name(f".{uuid.uuid4().hex}.part")


def flush(file: Path) -> None:
    with open(file, "r+b") as written:
        os.fsync(written.fileno())


@contextmanager
def replacing_file(path: Location, *, overwrite: bool) -> Iterator[Path]:
    """Yield a new file's path, which takes the place of `path` if the block succeeds."""
    target = local_path(path)
    draft = draft_beside(target)
    try:
        yield draft
        flush(draft)
        check_output_file(path, overwrite=overwrite)  # it may have appeared meanwhile
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _set_aside(folder: Path) -> Path:
    return folder.parent / f".{folder.name}.replaced"


def surviving(folder: Path) -> Path:
    """The folder, or its old contents if `replacing_folder` was killed between its two renames."""
    return _set_aside(folder) if not folder.exists() and _set_aside(folder).exists() else folder


def _identity(folder: Path) -> tuple[int, int] | None:
    """Inode numbers are used again, so the time of the last change counts too."""
    try:
        status = folder.stat()
    except OSError:
        return None
    return status.st_ino, status.st_ctime_ns


def _state(folder: Path) -> list[tuple[int, int] | None]:
    """Changes with each rename of `replacing_folder`, even one between two of these looks."""
    return [_identity(one) for one in (folder, _set_aside(folder), folder)]


def read_whole(folder: Path, read: Callable[[], _Read]) -> _Read:
    """What `read` returns or raises in a run during which `replacing_folder` renamed nothing.

    A lock would need a writable folder, and would let a stopped reader hold up every save.
    """
    for _ in range(MOST_READS):
        before = _state(folder)
        try:
            result = read()
        except Exception:
            if _state(folder) == before:
                raise
        else:
            if _state(folder) == before:
                return result
    raise OSError(f"{folder} was replaced during each of {MOST_READS} attempts to read it.")


def _discard(folder: Path) -> None:
    """Rename first, so that a half-deleted folder never has a name that is read."""
    if folder.exists():
        shutil.rmtree(folder.rename(draft_beside(folder)), ignore_errors=True)


@contextmanager
def replacing_folder(target: Path) -> Iterator[Path]:
    """Yield a new folder that takes the place of `target` if the block succeeds."""
    draft, old = draft_beside(target), _set_aside(target)
    try:
        draft.mkdir()
        if target.exists():
            shutil.copymode(target, draft)  # a private folder stays private
        yield draft
        for file in filter(Path.is_file, draft.rglob("*")):
            flush(file)
        if target.exists():
            _discard(old)
            target.rename(old)
        draft.rename(target)
    finally:
        if surviving(target) == old:
            old.rename(target)
        shutil.rmtree(draft, ignore_errors=True)
    _discard(old)
