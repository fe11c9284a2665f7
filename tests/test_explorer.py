import numpy as np
import pandas as pd
import pytest

from isc_dask import ISC, explore
from isc_dask.datasets import make_subspace_clusters

X = make_subspace_clusters(4000, 10, n_clusters=2, random_state=0)[0]


@pytest.fixture
def explorer():
    return explore(X)


def test_sliders_become_parameters_of_the_chosen_column(explorer):
    name, before = explorer.column.value, explorer.image.value
    assert (explorer.stepper.params, bytes(before[:4])) == ({}, b"\x89PNG")
    explorer.eps.value = 0.02
    assert explorer.stepper.params == {"eps": [{name: 0.02}]}
    assert explorer.image.value != before
    explorer.min_samples.value = 400
    assert explorer.stepper.params == {"eps": [{name: 0.02}], "min_samples": [{name: 400}]}
    explorer.reset.click()
    assert (explorer.stepper.params, explorer.image.value) == ({}, before)


def test_the_eps_slider_stops_once_at_the_limit_of_the_bins(explorer):
    name = explorer.column.value
    finest = explorer.stepper.finest_eps(name)
    while 10**explorer.eps.min > finest:
        explorer.eps.value = 10**explorer.eps.min
    assert explorer.stepper.finest_eps(name) == finest < explorer.eps.value < 1.15 * finest
    assert "reads the table again" in explorer.caption.value
    explorer.eps.value = finest / 2
    assert explorer.stepper.finest_eps(name) < explorer.eps.value < finest


def test_looking_around_chooses_nothing(explorer):
    explorer.column.index = 9
    explorer.next.click()
    explorer.stem.index = 1
    assert (explorer.stem.index, explorer.stepper.level.level) == (1, 2)
    while not explorer.next.disabled:
        explorer.next.click()
    assert "no dense regions" in explorer.title.value
    explorer.back.click()
    assert (explorer.stepper.params, explorer.status.value) == ({}, "")


def test_finish_fits_the_choices_and_a_change_withdraws_the_model(explorer):
    name = explorer.column.value
    explorer.use.value = "never"
    explorer.finish.click()
    expected = ISC(exclude={1: [name]}).fit(X)
    np.testing.assert_array_equal(explorer.model.labels_, expected.labels_)
    explorer.use.value = "always"
    assert explorer.stepper.params == {"include": {1: [name]}}
    assert (explorer.model, explorer.result.value) == (None, "")


def test_a_refused_choice_is_explained_and_undone(explorer):
    explorer.next.click()
    name = explorer.column.value
    explorer.use.value = "always"
    explorer.back.click()
    explorer.column.value = name
    explorer.use.value = "never"
    assert "exclude rules it out" in explorer.status.value
    assert explorer.use.value == "if dense"


def test_names_stay_text():
    explorer = explore(pd.DataFrame(X, columns=[rf"<b>$\nothing{at}$" for at in range(10)]))
    explorer.eps.value = 0.02
    explorer.finish.click()
    for panel in (explorer.regions, explorer.result):
        assert r"&lt;b&gt;$\nothing" in panel.value
        assert "<b>" not in panel.value


@pytest.mark.parametrize("fill", [0.0, np.nan, np.arange(50) % 2])
def test_columns_without_a_density_can_be_shown_and_steered(fill):
    explorer = explore(pd.DataFrame({"flat": fill, "even": np.arange(50.0)}))
    explorer.column.value = "flat"
    explorer.min_samples.value = 4
    assert explorer.stepper.params["min_samples"] == [{"flat": 4}]
    assert explorer.status.value == ""
