from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import make_blobs

from isc_dask import ISC, Stepper, explore, plots
from isc_dask.datasets import make_subspace_clusters
from isc_dask.io.inputs import as_table
from isc_dask.model.reading import Reading
from isc_dask.views.controls import read_number

X = make_subspace_clusters(4000, 10, n_clusters=2, random_state=0)[0]


@pytest.fixture
def explorer():
    return explore(X)


def test_sliders_become_parameters_of_the_chosen_column(explorer):
    name, before = explorer.column.value, explorer.image.value
    assert (explorer.stepper.params, bytes(before[:4])) == ({}, b"\x89PNG")
    shown = explorer.min_samples.text.value
    explorer.eps.slider.value = 0.020001
    assert explorer.min_samples.text.value == shown
    assert explorer.stepper.params == {"eps": [{name: 0.02}], "min_samples": [{name: int(shown)}]}
    assert explorer.image.value != before
    explorer.min_samples.slider.value = 400
    assert explorer.stepper.params == {"eps": [{name: 0.02}], "min_samples": [{name: 400}]}
    explorer.reset.click()
    assert (explorer.stepper.params, explorer.image.value) == ({}, before)


@pytest.mark.parametrize(
    ("text", "whole", "number"),
    [
        *((text, True, 2430) for text in ("2,430", "2 430", "2.430", "2430", " 2.43e3 ")),
        *((text, False, 0.125) for text in ("0.125", "0,125", ",125", "125e-3")),
        ("2,430.5", False, 2430.5),
        ("2.430", False, 2.43),
        ("2,43", False, 2.43),
    ],
)
def test_numbers_are_read_as_people_type_them(text, whole, number):
    assert read_number(text, "μ", whole) == number


def test_typed_values_are_obeyed_beyond_the_sliders_ends(explorer):
    name = explorer.column.value
    assert explorer.eps.span[1] < 0.71234
    explorer.eps.text.value = "0.71234"
    explorer.min_samples.text.value = "12,430"
    assert explorer.stepper.params == {"eps": [{name: 0.71234}], "min_samples": [{name: 12430}]}
    assert explorer.eps.slider.value == pytest.approx(0.71234)
    assert "stays under" in explorer.caption.value


@pytest.mark.parametrize("text", ["", "<b>many", "-3", "0", "2.5", "nan", "inf"])
def test_what_is_no_count_is_refused_aloud(explorer, text):
    shown = explorer.min_samples.text.value
    explorer.min_samples.text.value = text
    assert "μ must be a positive whole number" in explorer.status.value
    assert "<b>" not in explorer.status.value
    assert (explorer.stepper.params, explorer.min_samples.text.value) == ({}, shown)


@pytest.mark.parametrize("eps", [0.5, 1, 1.9, 2.5])
def test_the_curve_of_whole_numbers_is_dbscans_count(eps):
    column = np.rint(np.random.default_rng(0).normal(0, 6, 2000))
    one = Stepper(column[:, None], eps=eps).density(0)
    ax = plots.density(Figure(), one.bins, 0, one.histogram, eps=eps)
    heights, edges, _ = ax.patches[0].get_data()
    values = np.unique(column)
    expected = (np.abs(values[:, None] - column) <= eps).sum(axis=1)
    np.testing.assert_array_equal(heights[edges.searchsorted(values) - 1], expected)


def test_the_cut_moves_and_the_labels_follow():
    table = make_blobs(900, centers=8 * np.eye(4), random_state=0)[0]
    explorer = explore(table)
    assert explorer.labels is None
    explorer.tabs.selected_index = 1
    tree, pictures = explorer.tree, set()
    assert tree.cut.value == 4
    assert explorer.labels is explorer.model.labels_
    assert "overlapping" not in tree.groups.value
    for n in (1, 2, 7):
        tree.cut.value = n
        np.testing.assert_array_equal(explorer.labels, ISC().fit(table).cut(n))
        assert f"ISC().fit(X).cut({n})" in tree.groups.value
        assert tree.groups.value.count("<tr>") == 1 + n
        pictures |= {bytes(tree.tree.value), bytes(tree.scatter.value)}
    assert "overlapping" in tree.groups.value
    tree.y.value = tree.x.value
    assert len(pictures | {bytes(tree.scatter.value)}) == 7
    explorer.tabs.selected_index = 0
    explorer.use.value = "never"
    assert (explorer.labels, tree.layout.display) == (None, "none")


def test_a_table_without_clusters_says_how_to_divide_it():
    table = np.random.default_rng(0).normal(size=(400, 4))
    explorer = explore(table)
    explorer.finish.click()
    assert "n_clusters" in explorer.result.value
    assert (explorer.labels == -1).all()
    explorer = explore(table, n_clusters=2)
    explorer.finish.click()
    assert explorer.tree.groups.value.count("overlapping") == 2


def test_one_cluster_in_one_column_can_be_shown():
    explorer = explore(np.random.default_rng(0).random((300, 1)), eps=0.1, min_samples=2)
    explorer.finish.click()
    assert (explorer.status.value, explorer.tree.cut.disabled) == ("", True)
    assert "no tree within" in explorer.tree.caption.value


def test_the_eps_slider_stops_once_at_the_limit_of_the_bins(explorer):
    name = explorer.column.value
    finest = explorer.stepper.finest_eps(name)
    while explorer.eps.span[0] > finest:
        explorer.eps.slider.value = explorer.eps.span[0]
    assert explorer.stepper.finest_eps(name) == finest < explorer.eps.slider.value < 1.15 * finest
    assert "reads the table again" in explorer.caption.value
    explorer.eps.slider.value = finest / 2
    assert explorer.stepper.finest_eps(name) < explorer.eps.slider.value < finest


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
    explorer.eps.slider.value = 0.02
    explorer.finish.click()
    for panel in (explorer.regions, explorer.result, explorer.tree.groups):
        assert r"&lt;b&gt;$\nothing" in panel.value
        assert "<b>" not in panel.value


@pytest.mark.parametrize("fill", [0.0, np.nan, np.arange(50) % 2])
def test_columns_without_a_density_can_be_shown_and_steered(fill):
    explorer = explore(pd.DataFrame({"flat": fill, "even": np.linspace(0, 1, 50)}))
    explorer.column.value = "flat"
    explorer.min_samples.slider.value = 4
    assert explorer.stepper.params["min_samples"] == [{"flat": 4}]
    assert explorer.status.value == ""


def test_an_arcsinh_column_shows_the_instruments_units_and_says_what_eps_means():
    rng = np.random.default_rng(0)
    dye = rng.integers(2, size=2000) * rng.lognormal(9, 0.3, 2000) + rng.normal(0, 40, 2000)
    table = as_table(pd.DataFrame({"CD4": np.arcsinh(dye / 150)}))
    explorer = explore(replace(table, reading=Reading(cofactors={"CD4": 150})))
    explorer.eps.text.value, explorer.min_samples.text.value = "0.1", "20"
    dim, bright = sorted(explorer.stepper.density("CD4").windows)
    assert dim[0] < 0 < dim[1] < 1000 < bright[0] < np.exp(9) < bright[1]
    assert "arcsinh(value / 150)" in explorer.caption.value
    explorer.finish.click()
    medians = sorted(
        group.traits[0][2] for group in explorer.stepper.cuts(explorer.model).groups(2)
    )
    assert medians == pytest.approx([0, np.exp(9)], abs=20, rel=0.05)
