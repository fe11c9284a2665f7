"""The plots, the table for Jupyter, and the report."""

import base64
import io
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from figures import correlated_groups
from matplotlib.figure import Figure
from sklearn.exceptions import NotFittedError

from isc_dask import ISC, plots
from isc_dask.datasets import make_subspace_clusters
from isc_dask.plots.canvas import short_names
from isc_dask.plots.dots import default_pair
from isc_dask.views.report import report_html, write_report

NAMES = ["<b>x</b>", "$x$", r"$\frac$", "_a & b", "温度", "two\nlines"]
SITES = ["<i>north</i>", "$south$"]
PLOTS = [getattr(plots, name) for name in plots.__all__ if name != "density"]
pytestmark = pytest.mark.filterwarnings("ignore:Glyph .* missing from")


@pytest.fixture(scope="module")
def frame():
    X, _, _ = make_subspace_clusters(4000, 6, n_clusters=3, n_dimensions=4, random_state=0)
    return pd.DataFrame(X, columns=NAMES).assign(**{"<u>note</u>": "text"})


@pytest.fixture(scope="module")
def model(frame):
    return ISC().fit(dict(zip(SITES, (frame[:1000], frame[1000:]), strict=True)))


@pytest.fixture(scope="module")
def empty():
    return ISC().fit(np.ones((50, 2)))


def svg_texts(svg):
    return [text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")]


def drawn(plot, *arguments, **options):
    """The texts of a plot as they are rendered."""
    figure, svg = Figure(), io.BytesIO()
    ax = figure.add_subplot()
    assert plot(*arguments, ax=ax, **options) is ax
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    return svg_texts(svg.getvalue())


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data

    def values(self, attribute):
        return [value for name, value in self.attributes if name == attribute]


@pytest.mark.parametrize("plot", PLOTS)
def test_names_are_drawn_as_text(model, plot):
    text = " ".join(drawn(plot, model))
    columns = [name.replace("\n", " ") for name in model.clusters_[0].bounds]
    ruling = [name.replace("\n", " ") for name in model.clusters_[0].rule.columns]
    expected = {plots.sites: SITES, plots.dendrogram: ruling[:1], plots.hierarchy: ruling[:1]}
    expected[plots.scatter] = short_names([NAMES[at] for at in default_pair(model.fitted_, None)])
    expected[plots.scatter] = [name.replace(r"\$", "$") for name in expected[plots.scatter]]
    expected[plots.levels] = ["level 4"]
    assert all(name in text for name in expected.get(plot, columns))
    assert r"\$" not in text


@pytest.mark.parametrize("plot", [plot for plot in PLOTS if plot is not plots.ranking])
def test_a_model_without_clusters_says_so(empty, plot):
    (message,) = drawn(plot, empty)
    assert "clusters" in message or "regions" in message


def test_titles_admit_what_is_left_out(model):
    assert "Columns by rank (2 of 6 columns)" in drawn(plots.ranking, model, max_columns=2)
    for plot in (plots.cluster_map, plots.profile, plots.hierarchy, plots.sites):
        assert "(2 of 3 clusters" in " ".join(drawn(plot, model, max_clusters=2))
    assert "2 clusters" in drawn(plots.dendrogram, model, max_clusters=2)


def test_the_map_shows_each_clusters_percentile_in_its_columns_only(frame, model):
    ax = plots.cluster_map(model, ax=Figure())
    labels = dict(zip(short_names(NAMES), NAMES, strict=True))
    names = [labels[tick.get_text()] for tick in ax.get_xticklabels()]
    shades = ax.collections[0].get_array().filled(np.nan)
    expected = frame[names].rank(pct=True).groupby(model.labels_).median().loc[0:].to_numpy()
    used = [[name in cluster.columns for name in names] for cluster in model.clusters_]
    np.testing.assert_allclose(shades, np.where(used, expected, np.nan), atol=0.02)


def test_sites_show_their_own_shares(model):
    shares = np.bincount(model.labels_[:1000] + 1)[1:] / 1000
    assert {f"{share:.1%}" for share in shares} <= set(drawn(plots.sites, model))


def test_a_cluster_is_drawn_apart_from_the_other_rows(model):
    ax = plots.cluster(model, 1, ax=Figure(), max_columns=1)
    others, own = (patch.get_data() for patch in ax.patches)
    filled = own.values > 0
    assert filled.mean() < 0.25
    middle = own.edges[:-1][filled].mean()
    assert others.values[others.edges.searchsorted(middle) - 1] < others.values.max() / 4


def test_hierarchy_indents_a_child_under_its_first_parent(model):
    first, second, third = model.clusters_
    clusters = (replace(first, parents=(third.id, second.id)), second, third)
    ax = plots.hierarchy(replace(model.fitted_, clusters=clusters), ax=Figure())
    *_, parent, child = ax.texts
    assert parent.get_text().startswith("cluster 2")
    assert child.get_text().startswith("cluster 0")
    assert child.get_text().endswith("also inside 1")
    assert child.get_position()[0] == parent.get_position()[0] + 1


@pytest.mark.parametrize("eps", [None, 0.2])
def test_density_allows_for_uneven_bins(eps):
    values = np.random.default_rng(0).exponential(size=(50_000, 1))
    fitted = ISC().fit(values).fitted_
    ax = plots.density(Figure(), fitted.assigner.bins, 0, fitted.histograms[0], eps=eps)
    heights, edges, _ = ax.patches[0].get_data()
    middles = (edges[:-1] + edges[1:]) / 2
    expected = len(values) * np.exp(-middles) * (2 * eps if eps else 1)
    bulk = (middles > 0.3) & (middles < 2)
    np.testing.assert_allclose(heights[bulk], expected[bulk], rtol=0.15)


def test_long_names_stay_short_and_distinct():
    names = short_names([f"{'a' * 30}{middle}{'z' * 30}" for middle in "12"] + ["short"])
    assert len(set(names)) == 3
    assert max(map(len, names)) < 32


def test_bad_arguments(model):
    with pytest.raises(NotFittedError):
        plots.ranking(ISC())
    with pytest.raises(ValueError, match="from 0 to 2"):
        plots.cluster(model, -1)
    with pytest.raises(ValueError, match="at least 1"):
        plots.cluster_map(model, max_columns=0)


def test_jupyter_table_keeps_names_as_text(model, empty):
    page = Page(model._repr_html_())
    assert "b" not in page.tags
    assert all(name in page.text for name in model.clusters_[0].rule.columns)
    assert f"{model.clusters_[0].size:,}" in page.text
    assert empty.notes_[0] in Page(empty._repr_html_()).text


def test_report_is_complete_offline_and_keeps_names_as_text(model, tmp_path):
    write_report(model.fitted_, tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text("utf-8"))
    assert not page.tags & {"b", "i", "u", "script", "link"}
    rules = [cluster.sql() for cluster in model.clusters_]
    assert all(text in page.text for text in [*NAMES, *SITES, "<u>note</u>", *rules])
    assert {link.removeprefix("#") for link in page.values("href")} <= set(page.values("id"))
    pictures = [source.removeprefix("data:image/svg+xml;base64,") for source in page.values("src")]
    texts = {text for picture in pictures for text in svg_texts(base64.b64decode(picture))}
    assert {*NAMES[:5], *SITES} <= texts
    titles = {f"Cluster {at}: {c.size:,} rows" for at, c in enumerate(model.clusters_)}
    assert titles <= set(page.values("alt"))


def test_the_report_leads_with_sentences_and_names_its_input_and_options(frame):
    sites = {"north": frame[:2000], "south": frame[2000:].iloc[:, :6] * 2 + 1}
    model = ISC(align_sites=True, max_dimensions=3).fit(sites)
    text = Page(report_html(model)).text
    assert "Inputnorth, southOptionsalign_sites=True; max_dimensions=3" in text
    assert text.index("Cluster 2 is ") < text.index("Each label's median")
    scale, shift = model.fitted_.alignment.scales[1, 0], model.fitted_.alignment.shifts[1, 0]
    assert f"×{scale:.3g} {shift:.3g}" in text
    assert model.clusters_[0].sql(site="south") in text


def test_the_report_owns_up_to_a_column_beyond_chance(empty):
    (first, second), fitted = empty.preferences_, empty.fitted_
    assert "Beyond that" not in report_html(fitted)
    lumpy = replace(fitted, preferences=(replace(first, significance=9.0), second))
    assert f"in no cluster, is 1 column: {first.column}." in report_html(lumpy)


def test_overlapping_clusters_are_called_so_everywhere(model):
    clusters = tuple(replace(cluster, separated=False) for cluster in model.clusters_)
    fitted = replace(model.fitted_, clusters=clusters)
    for plot in set(PLOTS) - {plots.ranking, plots.levels}:
        assert "overlapping" in " ".join(drawn(plot, fitted)), plot
        assert "overlapping" not in " ".join(drawn(plot, model)), plot
    assert "Cluster 0, overlapping, is " in Page(report_html(fitted)).text


def test_a_scatter_draws_the_members_inside_their_rule(model):
    cluster, ax = model.clusters_[1], plots.scatter(model, cluster=1, ax=Figure())
    own = [dots.get_offsets() for dots in ax.collections if dots.get_zorder() > 1]
    box = ax.patches[0].get_bbox()
    assert box.count_contains(np.concatenate(own)) == pytest.approx(cluster.size, rel=0.05)
    first = cluster.rule.conditions[0]
    assert first.low == pytest.approx(box.x0) or first.high == pytest.approx(box.x1)


def test_a_scatter_of_any_pair_is_counted_from_the_table(frame, model):
    bare = replace(model.fitted_, scatters=())
    with pytest.raises(ValueError, match="give the table as X"):
        plots.scatter(bare, 4, NAMES[0])
    assert "<img" in report_html(bare)
    ax = plots.scatter(bare, 4, NAMES[0], X=frame, ax=Figure())
    groups = frame[[NAMES[4], NAMES[0]]].groupby(model.labels_)
    for dots, (_, rows) in zip(ax.collections, groups, strict=True):
        assert len(dots.get_offsets()) == pytest.approx(len(rows), abs=2)
        np.testing.assert_allclose(
            np.median(dots.get_offsets().data, axis=0), rows.median(), atol=0.03
        )


@pytest.mark.parametrize("n_clusters", [2, 7])
def test_a_dendrogram_reaches_into_the_tree(n_clusters):
    model = ISC().fit(correlated_groups(np.random.default_rng(0))[0])
    ax = plots.dendrogram(model, n_clusters=n_clusters, ax=Figure())
    leaves = sorted(tick.get_text() for tick in ax.get_yticklabels())
    sizes = np.bincount(model.cut(n_clusters))
    assert [leaf.split(" rows")[0] for leaf in leaves] == [
        f"{at}: {n:,}" for at, n in enumerate(sizes)
    ]
    assert any("part of cluster" in leaf for leaf in leaves) == (n_clusters > 3)


def test_a_saved_model_gives_the_same_report(empty, tmp_path):
    empty.save(tmp_path / "model.zarr")
    page = report_html(ISC.load(tmp_path / "model.zarr").fitted_)
    assert page == report_html(empty.fitted_)
    assert empty.notes_[0] in page


def test_report_replaces_a_file_only_when_told(empty, tmp_path):
    path = tmp_path / "report.html"
    path.write_text("mine")
    with pytest.raises(FileExistsError):
        write_report(empty.fitted_, path)
    assert path.read_text() == "mine"
    write_report(empty.fitted_, path, overwrite=True)
    assert path.read_text("utf-8").startswith("<!DOCTYPE html>")
    assert list(tmp_path.iterdir()) == [path]


def test_missing_matplotlib_names_the_extra():
    code = "import sys; sys.modules['matplotlib'] = None; import isc_dask.views.report"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "isc-dask[plot]" in result.stderr.splitlines()[-1]
