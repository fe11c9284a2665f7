"""Each label's share and quartiles, and the counts behind a scatter plot."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from figures import correlated_groups, planted

from isc_dask import ISC
from isc_dask.kernels.scatter import pool_cells

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(correlated_groups(RNG)[0]).add_prefix("x").assign(share=RNG.poisson(2, 3000))
FRAME.loc[::10, "x0"] = np.nan
SHARES = {"q1": 0.25, "median": 0.5, "q3": 0.75}


def assert_profile_of(profile, frame, labels, scale=1):
    groups = frame.groupby(labels)
    assert profile["rows"][:3].tolist() == groups.size().loc[0:].tolist()
    np.testing.assert_allclose(profile["share"], profile["rows"] / len(frame))
    for name, share in SHARES.items():
        expected = [*groups.quantile(share, "lower").loc[0:].values, frame.quantile(share).values]
        np.testing.assert_allclose(profile[name].iloc[[0, 1, 2, -1]], expected, atol=0.06 * scale)


def test_the_profile_matches_the_rows():
    model = ISC().fit(FRAME)
    assert model.profile().index.tolist() == [0, 1, 2, -1, "all"]
    assert_profile_of(model.profile(), FRAME, model.labels_)
    with pytest.raises(ValueError, match="named sites"):
        model.profile(by_site=True)


@pytest.mark.parametrize("strategy", ["merge", "exact"])
def test_each_site_has_its_own_on_its_own_scale(strategy):
    frame = FRAME.drop(columns="share")
    sites = {"north": frame[:1200], "south": 10 * frame[1200:] + 3}
    model = ISC(align_sites=True, strategy=strategy).fit(sites)
    profile = model.profile(by_site=True)
    assert_profile_of(profile.loc["north"], sites["north"], model.labels_[:1200])
    assert_profile_of(profile.loc["south"], sites["south"], model.labels_[1200:], 10)


def test_nothing_is_kept_about_fewer_than_three_rows():
    model = ISC().fit({"many": FRAME[2:], "two": FRAME[:2]})
    assert np.isnan(model.fitted_.site_profiles.quartiles[1]).all()
    assert model.profile(by_site=True).loc["two"]["rows"]["all"] == 2
    assert min(scatter.cells[:, 4].min() for scatter in model.fitted_.scatters) >= 3


@pytest.mark.parametrize("seed", range(5))
def test_each_row_goes_to_the_smallest_square_with_three_left(seed):
    counts = np.random.default_rng(seed).poisson(0.3 * (1 + seed), (2, 8, 8))
    left, expected = counts.copy(), []
    for side in 1, 2, 4, 8:
        for group, x, y in np.ndindex(2, 8 // side, 8 // side):
            square = left[group, x * side : (x + 1) * side, y * side : (y + 1) * side]
            if square.sum() >= 3:
                expected.append([group - 1, x * side, y * side, side, square.sum()])
                square[:] = 0
    assert sorted(pool_cells(counts, 3).tolist()) == sorted(expected)


def test_clusters_print_as_a_tree_in_which_a_parent_is_no_label():
    model = ISC().fit(planted(3000, 8, 3)[0])
    first, second, parent = model.clusters_
    clusters = (
        replace(first, parents=(), separated=False),
        replace(second, parents=(parent.id,), separated=True),
        replace(parent, parents=(), separated=True, n_labelled=0, size=second.size),
    )
    within = np.eye(3, dtype=bool) | [[0, 0, 0], [0, 0, 1], [0, 0, 0]]
    assigner = replace(model.fitted_.assigner, within=within.astype(bool))
    model.fitted_ = replace(model.fitted_, clusters=clusters, assigner=assigner)
    lines = str(model).splitlines()[2:]
    assert [line.split()[0] for line in lines[:3]] == ["(2)", "1", "0"]
    assert ["+- " in line for line in lines[:3]] == [False, True, False]
    assert ["overlapping" in line for line in lines[:3]] == [False, False, True]
    assert "in brackets is no label" in lines[3]
    assert model._repr_html_().count("overlapping") == 1
