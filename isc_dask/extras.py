"""Import what only some users install."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, from the extra {extra!r}: pip install 'isc-dask[{extra}]'"
        ) from error
