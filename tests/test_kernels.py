"""Kernels against plain brute force."""

import numpy as np
import pytest
from scipy.stats import chi2_contingency

from isc_dask.kernels import bell, grouping, pieces, scan
from isc_dask.model.assigner import MISS, BoxTables
from isc_dask.summaries import binning, boxes, sample, winners
from isc_dask.summaries.encoding import Encoder, tiles
from isc_dask.summaries.rows import LocalRows
from isc_dask.summaries.sample import Sample
from isc_dask.summaries.winners import BoxPicker

SEEDS = range(6)


def awkward_columns(rng, n_rows):
    plain = rng.normal(size=n_rows)
    columns = [
        plain,
        np.round(3 * plain),
        np.exp(6 * plain),
        1e9 + rng.random(n_rows),
        1e-30 * plain,
        np.maximum(plain, 0),
        np.where(rng.random(n_rows) < 0.01, 1e300, plain),
        np.where(rng.random(n_rows) < 0.3, np.nan, plain),
        np.full(n_rows, 0.1),
        np.full(n_rows, np.nan),
    ]
    return np.column_stack(columns)


def bins_of(*parts):
    rows = LocalRows([sample.draw_values(part, 1.0) for part in parts])
    return binning.make_bins(binning.distinct_values(rows, parts[0].shape[1]), {})


@pytest.mark.parametrize("seed", SEEDS)
def test_codes_are_those_of_a_binary_search(seed):
    rng = np.random.default_rng(seed)
    bins = bins_of(awkward_columns(rng, rng.choice([3, 80, 3000])))
    X = np.r_[awkward_columns(rng, 2000), bins.edges.T, np.nextafter(bins.edges.T, -np.inf)]
    codes = np.concatenate([Encoder(bins)(tile) for _, tile in tiles(X)])
    for column, values in enumerate(X.T):
        inner = bins.edges[column, 1 : bins.n_bins[column]]
        expected = np.where(np.isnan(values), bins.missing, inner.searchsorted(values, "right"))
        np.testing.assert_array_equal(codes[:, column], expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_bins_do_not_depend_on_how_rows_are_spread(seed):
    rng = np.random.default_rng(seed)
    X = awkward_columns(rng, 900)
    parts = np.split(rng.permutation(X), np.sort(rng.integers(900, size=4)))
    np.testing.assert_array_equal(bins_of(X).edges, bins_of(*parts).edges)


def test_whole_numbers_get_their_true_widths():
    X = np.random.default_rng(0).integers(300, size=(20_000, 1)).astype(float)
    bins = bins_of(X)
    _, histograms = sample.draw_codes(X, Encoder(bins), 1.0)
    closed = bins.widths[0] > 0
    np.testing.assert_allclose(histograms[0, :-1][closed] / bins.widths[0, closed], 67, rtol=0.5)


@pytest.mark.parametrize("n_columns", [1, 7, 8, 21])
def test_a_hash_does_not_depend_on_the_next_row(n_columns):
    X = np.random.default_rng(0).normal(size=(20, n_columns))
    alone = [sample.draw_values(row[None], 1.0)[1][0] for row in X]
    assert sample.draw_values(X, 1.0)[1].tolist() == alone


def test_hashes_follow_values_and_not_their_spelling():
    X = np.array([[0.0, np.nan, 1.5], [-0.0, -np.nan, 1.5], [1.5, np.nan, 0.0]])
    wide, narrow = (sample.draw_values(X.astype(dtype), 1.0)[1] for dtype in ("f8", "f4"))
    assert wide.tolist() == narrow.tolist()
    assert wide[0] == wide[1] != wide[2]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_box_is_counted_with_each_of_its_windows_lifted(seed):
    rng, missing = np.random.default_rng(seed), 6
    codes = rng.integers(missing + 1, size=(400, 6)).astype(np.uint16)
    columns = rng.permutation(6)[: seed % 5 + 1]
    box = np.array([(column, *np.sort(rng.integers(missing, size=2))) for column in columns])
    expected = np.zeros((6, missing + 1), int)
    for row in codes:
        present = [(c, low, high) for c, low, high in box if row[c] != missing]
        failed = [c for c, low, high in present if not low <= row[c] <= high]
        if len(present) >= min(len(box), max(2, len(box) / 2)) and len(failed) < 2:
            for column in failed or range(6):
                expected[column, row[column]] += 1
    shard = boxes.claim(Sample(codes, np.zeros(400, np.uint32), missing), [])
    np.testing.assert_array_equal(boxes.count_boxes(shard, [box])[0], expected)


@pytest.mark.parametrize("n_bumps", [1, 7, 64, 70])
def test_the_best_box_is_the_best_of_those_missed_at_most_once(n_bumps):
    rng, missing = np.random.default_rng(n_bumps), 9
    columns = np.concatenate([rng.permutation(8)[:3] for _ in range(n_bumps)])
    scores = rng.choice([MISS - 1, 0.5, 2.25, 7.125], (3 * n_bumps, missing + 1)).astype("f4")
    scores[:, missing] = 0
    priors = rng.integers(-9, 2, n_bumps).astype("f4")
    windows = np.column_stack([columns, 0 * columns, 0 * columns])
    tables = BoxTables(np.arange(n_bumps + 1) * 3, windows, scores, priors, None)
    codes = rng.integers(missing + 1, size=(300, 8)).astype(np.uint16)
    for row, winner in zip(codes, BoxPicker(tables)(codes), strict=True):
        own = scores[np.arange(len(columns)), row[columns]].reshape(n_bumps, 3)
        seen = (row[columns] != missing).reshape(n_bumps, 3).any(axis=1)
        odds = np.r_[0, np.where(seen & ((own < MISS).sum(axis=1) < 2), priors + own.sum(1), 0)]
        assert odds[winner + 1] == pytest.approx(odds.max(), abs=1e-4)


@pytest.mark.parametrize("seed", SEEDS)
def test_nearest_pieces_use_the_columns_that_a_row_has(seed):
    rng = np.random.default_rng(seed)
    points = np.where(rng.random((600, 3)) < 0.3, np.nan, rng.integers(9, size=(600, 3)))
    centres = rng.integers(9, size=(11, 3)).astype("f4")
    found, _ = pieces.nearest_pieces(np.ascontiguousarray(points.T, "f4"), centres)
    expected = np.nansum((points[:, None] - centres) ** 2, axis=2).argmin(axis=1)
    np.testing.assert_array_equal(found, np.where(np.isnan(points).all(axis=1), -1, expected))


@pytest.mark.parametrize("seed", SEEDS)
def test_links_are_the_products_of_each_rows_weights(seed):
    rng = np.random.default_rng(seed)
    points, centres = rng.normal(size=(2 + seed, 700)).astype("f4"), rng.normal(size=(20, 2 + seed))
    links, ones = np.zeros((20, 20), np.int64), np.ones(20, np.int64)
    nearest = pieces.link_pieces(points, centres.astype("f4"), np.zeros(20, "f4"), ones, 5, links)
    squares = ((points.T[:, None] - centres) ** 2).sum(axis=2)
    weights = (np.sort(squares, axis=1)[:, 5:6] - squares).clip(min=0)
    weights /= weights.sum(axis=1, keepdims=True)
    assert (nearest == squares.argmin(axis=1)).mean() > 0.995
    np.testing.assert_allclose(links / pieces.WHOLE**2, np.triu(weights.T @ weights), atol=0.25)


@pytest.mark.parametrize("seed", SEEDS)
def test_rows_are_scored_shared_and_placed_within_their_group(seed):
    rng = np.random.default_rng(seed)
    points, weights = rng.normal(size=(5, 600)).astype("f4"), rng.normal(size=(4, 5)).astype("f4")
    offsets, centres = rng.normal(size=4).astype("f4"), rng.normal(size=(12, 5)).astype("f4")
    raw, plain = grouping.multiply(weights, points), weights @ points + offsets[:, None]
    groups, best = grouping.best_two(raw, offsets)
    np.testing.assert_array_equal(groups, np.argsort(-plain, axis=0)[:2])
    shares = np.exp(plain) / np.exp(plain).sum(axis=0)
    rows, sums = pieces.sum_shares(points, raw, offsets, best[0])
    np.testing.assert_allclose(rows / pieces.WHOLE, shares.sum(axis=1), atol=2)
    np.testing.assert_allclose(sums / pieces.WHOLE, shares @ points.T, atol=2)
    squares = ((points.T[:, None] - centres) ** 2).sum(axis=2)
    squares[np.arange(12) // 3 != groups[0][:, None]] = np.inf
    leaves, _ = grouping.nearest_in_group(points, groups[0], np.arange(0, 13, 3), centres)
    np.testing.assert_array_equal(leaves, squares.argmin(axis=1))


@pytest.mark.parametrize(("n_bell", "n_plateau"), [(3000, 0), (3000, 20_000), (1500, 20_000)])
def test_a_bell_is_recovered_from_a_plateau(n_bell, n_plateau):
    rng = np.random.default_rng(0)
    values = np.r_[rng.normal(0.4, 0.02, n_bell), rng.random(n_plateau)]
    counts, edges = np.histogram(values, np.sort(np.r_[0, rng.random(220), 1]))
    mean, sd, mass, plateau = bell.fit_bell(np.r_[0.0, counts.cumsum()], edges, 0.41, 0.025)
    assert (mean, sd) == pytest.approx((0.4, 0.02), abs=0.005)
    assert mass == pytest.approx(n_bell, rel=0.2)
    assert plateau == pytest.approx(n_plateau, rel=0.1, abs=50)


def test_excess_z_is_about_standard_normal_on_noise():
    rng = np.random.default_rng(0)
    z = [scan.excess_z(a, 1.0, b, 3.0) for a, b in rng.poisson([50, 150], (4000, 2)) * 1.0]
    assert (np.mean(z), np.std(z)) == pytest.approx((0, 1), abs=0.07)


@pytest.mark.parametrize("seed", SEEDS)
def test_enrichment_is_the_root_of_a_g_test(seed):
    rng = np.random.default_rng(seed)
    own, others = rng.integers(1, 50, size=(2, 12))
    running = [np.r_[0.0, counts.cumsum()] for counts in (own, own + others)]
    cells = [[counts[3:7].sum(), counts.sum() - counts[3:7].sum()] for counts in (own, others)]
    g = chi2_contingency(cells, correction=False, lambda_="log-likelihood").statistic
    sign = np.sign(np.linalg.det(cells))
    assert bell.enrichment(*running, 3, 7, 1.0) == pytest.approx(sign * np.sqrt(g))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_valley_is_found_where_it_was_dug_whatever_the_bins_widths(seed):
    rng = np.random.default_rng(seed)
    edges, start = np.r_[0, rng.uniform(0.5, 2, 60).cumsum()], rng.integers(10, 45)
    flat = 400 * np.diff(edges)
    dug = flat * np.where((start <= np.arange(60)) & (np.arange(60) < start + 4), 0.3, 1)
    found = np.zeros((2, 4))
    counts = np.array([flat, dug], np.float32)
    scan.find_valleys(counts, np.tile(edges, (2, 1)), np.array([60, 60]), 0.7, 0.0, found)
    assert found[0, 0] == 0
    assert found[1, 1:] == pytest.approx([start, start + 4, 0.3], abs=1e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_products_of_features_are_exact_across_tiles(seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(3, size=(winners.TILE + 500, 60), dtype=np.uint8)
    columns = np.sort(rng.choice(60, 40, replace=False))
    features = rng.integers(16, size=(40, 3, 1 + seed % 2), dtype=np.int8)
    won = rng.integers(-1, 3, len(codes))
    rows = winners.Won(Sample(codes, np.zeros(len(codes), np.uint32), 2), won)
    sums = winners.sum_features(rows, 1.0, columns, features, np.array([0, 2]))

    looked_up = [features[at, codes[:, column]] for at, column in enumerate(columns)]
    plain = np.column_stack([*looked_up, np.ones(len(codes), np.int64)])
    assert np.array_equal(sums.products, plain.T @ plain)
    assert np.array_equal(sums.by_box, [plain[won == box].sum(axis=0) for box in (0, 2)])
