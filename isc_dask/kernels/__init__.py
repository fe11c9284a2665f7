"""Compiled loops over arrays. They release the GIL and know nothing of Dask."""
