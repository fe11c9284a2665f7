"""Steps that share their rounds."""

import threading
from functools import partial

import numpy as np
import pytest

from isc_dask.summaries.strands import answer, side_by_side


class Doubler:
    def __init__(self):
        self.rounds = []

    def carry(self, questions):
        self.rounds.append(list(questions))
        return [2 * question for question in questions]


def doubled(carrier, number, times):
    for _ in range(times):
        number = answer(carrier, number)
    return number


def test_nested_steps_take_the_rounds_of_the_longest():
    carrier = Doubler()
    step = partial(partial, doubled, carrier)
    inner = partial(side_by_side, step(3, 3), step(5, 0))
    assert side_by_side(step(1, 2), inner, step(7, 1)) == [4, [24, 5], 14]
    assert carrier.rounds == [[1, 3, 7], [2, 6], [12]]


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("failing", ["step", "round"])
def test_a_failure_ends_every_step(monkeypatch, error, failing):
    def fail(*_):
        raise error

    carrier, before = Doubler(), set(threading.enumerate())
    if failing == "round":
        monkeypatch.setattr(carrier, "carry", fail)
    endless = partial(side_by_side, partial(doubled, carrier, 0, 10**9))
    with pytest.raises(error):
        side_by_side(endless, lambda: fail(answer(carrier, 1)), endless)
    assert set(threading.enumerate()) <= before


def test_steps_keep_the_callers_error_state():
    with np.errstate(divide="raise"):
        assert side_by_side(lambda: np.geterr()["divide"]) == ["raise"]
