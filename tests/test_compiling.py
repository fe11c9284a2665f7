"""One first run compiles all that ordinary tables need, wherever it happens."""

from numba import njit

from isc_dask.kernels.cache import MESSAGE, announcing_compilation


def test_only_our_first_compilation_is_announced():
    def ours(value):
        return value

    ours.__module__, said = "isc_dask.kernels.scan", []
    kernel = njit(ours)
    with announcing_compilation(said.append):
        njit(lambda: 0)()
        assert not said
        kernel(1), kernel(1.0)
    with announcing_compilation(said.append):
        kernel(2)
    assert said == [MESSAGE]
