"""The z that a finding must reach, given all that was tried to find it."""

from functools import cache
from statistics import NormalDist

FALSE_ALARMS = 0.01  # the chance that a test, over all that it tries, fires on noise
N_WINDOWS = 500  # about this many different windows can be told apart in one column


@cache
def strict_z(n_tests: float) -> float:
    """The z that noise passes with chance FALSE_ALARMS in this many tries."""
    return -NormalDist().inv_cdf(FALSE_ALARMS / max(n_tests, 1))


def valley_z(n_columns: int) -> float:
    """`strict_z` for a valley, which chooses both of its peaks as well as its own window."""
    return strict_z(N_WINDOWS**3 * n_columns)
