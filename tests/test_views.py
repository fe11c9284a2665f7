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
from matplotlib.figure import Figure
from sklearn.exceptions import NotFittedError

from isc_dask import ISC, plots
from isc_dask.datasets import make_subspace_clusters
from isc_dask.plots.canvas import short_names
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
    expected = {plots.sites: SITES, plots.dendrogram: columns[:1]}
    expected[plots.levels] = ["level 4"]
    assert all(name in text for name in expected.get(plot, columns))
    assert r"\$" not in text


@pytest.mark.parametrize("plot", [plot for plot in PLOTS if plot is not plots.ranking])
def test_a_model_without_clusters_says_so(empty, plot):
    (message,) = drawn(plot, empty)
    assert "clusters" in message or "regions" in message


def test_titles_admit_what_is_left_out(model):
    assert "Columns by rank (2 of 6 columns)" in drawn(plots.ranking, model, max_columns=2)
    for plot in (plots.cluster_map, plots.hierarchy, plots.sites):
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


def test_hierarchy_indents_a_child_and_names_what_it_adds(model):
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
    assert all(name in page.text for name in model.clusters_[0].columns)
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
    assert {f"Cluster {at}: {c.size:,} rows" for at, c in enumerate(model.clusters_)} <= texts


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
