"""FCS files as instruments write them, and models that remember how theirs were read."""

import json
from dataclasses import replace

import flowio
import numpy as np
import pandas as pd
import pytest
from figures import agreement
from numpy.testing import assert_allclose, assert_array_equal

from isc_dask import ISC, Stepper, plots, read_table
from isc_dask.cli import main
from isc_dask.io.inputs import as_table
from isc_dask.model.reading import Reading

SMALL = np.array([[3.0, 700], [1000, 25], [513, 0]])
SPILL = np.array([[1, 0.3], [0.1, 1]])
RNG = np.random.default_rng(0)
KINDS = RNG.integers(3, size=3000)
BRIGHT = np.array([[0, 0], [1, 0], [0, 1]])[KINDS] * RNG.lognormal(9, 0.4, (3000, 2))
DYES = BRIGHT + RNG.normal(0, [40, 400], (3000, 2))
SCATTER = RNG.normal(90_000, 9000, 3000)


def fcs(events, detectors="ab", markers=(), *, bits=32, kind="F", version="3.0", excess=0, **keys):
    """One data set. Keywords come without their $; NEXTDATA=True says that another follows."""
    little = keys.setdefault("BYTEORD", "1,2,3,4").startswith("1")
    widths = np.broadcast_to(bits, len(detectors))
    if kind == "I":
        cells = (zip(row, widths, strict=True) for row in events)
        order = "little" if little else "big"
        data = b"".join(int(v).to_bytes(n // 8, order) for row in cells for v, n in row)
    else:
        data = np.asarray(events, f"{'<' if little else '>'}f{bits // 8}").tobytes()
    start, end = 2048, 2047 + len(data) + excess
    own = {"DATATYPE": kind, "MODE": "L", "PAR": len(detectors), "TOT": len(events)}
    own |= {"BEGINDATA": start, "ENDDATA": end}
    for at, name in enumerate(detectors, 1):
        own |= {f"P{at}N": name, f"P{at}B": widths[at - 1], f"P{at}E": "0,0", f"P{at}R": 2**18}
    own |= {f"P{at}S": marker for at, marker in enumerate(markers, 1) if marker}
    own |= keys | {"NEXTDATA": (start + len(data)) * keys.get("NEXTDATA", 0)}
    text = "|" + "".join(f"${key}|{value}|" for key, value in own.items())
    offsets = "".join(f"{n:8}" for n in (58, 57 + len(text), start, end, 0, 0))
    return f"FCS{version}    {offsets}{text}".ljust(start).encode() + data


def tube(dyes=DYES, markers=("CD4", "CD8"), **keys):
    events = np.column_stack([np.arange(len(dyes)) / 7, SCATTER[: len(dyes)], dyes @ SPILL])
    keys.setdefault("SPILLOVER", "2,FITC-A,PE-A,1,0.3,0.1,1")
    detectors = ["Time", "FSC-A", "FITC-A", "PE-A"]
    return fcs(events, detectors, ["", "", *markers], bits=64, kind="D", **keys)


@pytest.fixture
def save(tmp_path):
    def save(content, name="cells.fcs"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


def values_of(table, part=0):
    return np.asarray(table.parts[part].values)


WRITTEN = {
    "floats": fcs(SMALL),
    "big-endian doubles": fcs(SMALL, bits=64, kind="D", BYTEORD="4,3,2,1"),
    "end one too late": fcs(SMALL, excess=1),
    "end one too early": fcs(SMALL, excess=-1),
    "padded": fcs(SMALL, excess=40) + bytes(40),
    "wrong offsets in the keywords": fcs(SMALL, BEGINDATA=0, ENDDATA=0),
    "16 bits": fcs(SMALL, bits=16, kind="I", version="2.0", BYTEORD="1,2"),
    "24 bits": fcs(SMALL, bits=24, kind="I"),
    "24 bits, big-endian": fcs(SMALL, bits=24, kind="I", BYTEORD="4,3,2,1"),
    "mixed widths": fcs(SMALL, bits=[16, 32], kind="I"),
    "flags above the range": fcs(SMALL + 2**15, bits=16, kind="I", P1R=1024, P2R=1000),
    "gain": fcs(SMALL * [2, 1], P1G=2),
    "a log scale left on floats": fcs(SMALL, P1E="4,1"),
    "stored twice": fcs(SMALL, NEXTDATA=True) + fcs(SMALL),
    "as Coulter stores it": fcs(SMALL, version="2.0", NEXTDATA=True) + fcs(SMALL * 1024, "pq"),
}


@pytest.mark.parametrize("content", WRITTEN.values(), ids=WRITTEN)
def test_instruments_write_the_same_events_in_many_ways(save, content):
    table = read_table(save(content, "cells.LMD"))
    assert (table.columns, len(table.parts)) == (("a", "b"), 1)
    assert_array_equal(values_of(table), SMALL)


def test_log_amplified_integers_become_linear(save):
    content = fcs([[0, 1], [256, 2], [768, 3]], kind="I", P1E="4,0", P1R=1024)
    assert_allclose(values_of(read_table(save(content)))[:, 0], [1, 10, 1000])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (fcs(SMALL, BYTEORD="3,4,1,2"), "byte order '3,4,1,2'"),
        (fcs(SMALL)[:-6], "cut short"),
        (fcs(SMALL, TOT=2), "where its 2 events lie"),
        (fcs(SMALL, BEGINDATA=2040, ENDDATA=2063), "where its 3 events lie"),
        (fcs(SMALL, MODE="U"), "list mode"),
        (fcs(SMALL, P2B=10, kind="I"), r"\$P2B 10"),
        (fcs(SMALL[:0]), "no rows"),
        (tube(SPILLOVER="2,FITC-A,APC-A,1,0.3,0.1,1"), "'APC-A'.*--no-compensate"),
        (tube(SPILLOVER="2,FITC-A,PE-A,1,1,1,1"), "no inverse.*--no-compensate"),
        (tube(SPILLOVER="2,FITC-A,PE-A,1"), "square.*--no-compensate"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_rightly_is_refused(save, content, message):
    with pytest.raises(ValueError, match=message):
        read_table(save(content))


def test_wells_of_one_size_in_one_file_are_sites(save):
    path = save(fcs(SMALL, NEXTDATA=True) + fcs(SMALL + 1))
    table = read_table(path)
    assert [part.site for part in table.parts] == ["cells #1", "cells #2"]
    assert_array_equal([values_of(table, 0), values_of(table, 1)], [SMALL, SMALL + 1])
    assert_array_equal(values_of(read_table(path, sheet=2)), SMALL + 1)


def test_repeated_names_are_told_apart(save):
    content = fcs(np.tile(SMALL, 3), "abccef", ["CD3", "CD3", "", "", "f", ""])
    assert read_table(save(content)).columns == (
        *("CD3 (a)", "CD3 (b)", "c (1)", "c (2)", "f (e)", "f"),
    )


@pytest.mark.parametrize("names", ["FITC-A,PE-A", "3,4"])
def test_by_default_a_tube_is_compensated_and_named_by_marker(save, names):
    table = read_table(save(tube(SPILLOVER=f"2,{names},1,0.3,0.1,1")))
    assert table.columns == ("FSC-A", "CD4", "CD8")
    assert list(table.skipped) == ["Time"]
    assert_allclose(values_of(table)[:, 1:], DYES, atol=1e-8)
    for option in ("--no-compensate", "--no-markers", "--arcsinh none"):
        assert option in " ".join(table.notes)


def test_each_default_can_be_turned_off(save):
    options = {"compensate": False, "markers": False, "keep_time": True, "arcsinh": False}
    table = as_table(read_table(save(tube()), **options))
    assert (table.columns, table.notes) == (("Time", "FSC-A", "FITC-A", "PE-A"), ())
    assert_array_equal(values_of(table)[:, 2:], DYES @ SPILL)


def test_an_export_is_not_compensated_or_transformed_again(save):
    spill = {"SPILLOVER": "2,a,b,1,0.3,0.1,1"}
    table = read_table(save(fcs(SMALL, ["Comp-a", "Comp-b"], **spill)))
    assert_array_equal(values_of(table), SMALL)
    transformed = np.arcsinh(SMALL / 5).astype("f4")
    assert_array_equal(
        values_of(as_table(read_table(save(fcs(transformed, **spill))))), transformed
    )


def test_detectors_still_name_columns_in_options(save):
    path = save(tube())
    assert read_table(path, columns=["PE-A", "CD4", "Time"]).columns == ("CD8", "CD4", "Time")
    assert read_table(path, exclude="FITC-A").columns == ("FSC-A", "CD8")
    assert read_table(path, arcsinh={"PE-A": 9}).reading.cofactors == {"CD4": 150, "CD8": 9}


def test_detectors_name_columns_in_parameters(save):
    table = read_table(save(tube()))

    def steered(first, second):
        choices = {"eps": [{first: 0.3}], "include": {2: second}, "exclude": {3: [second]}}
        return ISC(**choices).fit(table).clusters_

    assert steered("FITC-A", "PE-A") == steered("CD4", "CD8") != ISC().fit(table).clusters_


def test_a_query_is_read_on_the_models_scale(save):
    table = read_table(save(tube()))
    found = ISC().fit(table).neighbors(table, values_of(table)[7], cluster=0, n_neighbors=1)
    assert found.indices.item() == 7
    assert found.distances.item() == pytest.approx(0, abs=1e-5)


def test_the_cofactor_leaves_unstained_cells_one_peak(save):
    cofactors = read_table(save(tube())).reading.cofactors
    assert cofactors == {"CD4": 150, "CD8": pytest.approx(2 * 400, rel=0.1)}
    metals = fcs(abs(DYES[:, [0, 1, 0]]), ["Nd142Di", "(Ir191)Dd", "Event_length"])
    assert read_table(save(metals)).reading.cofactors == {"Nd142Di": 5, "(Ir191)Dd": 5}
    assert read_table(save(fcs(SMALL, P1R=1024, P2R=1024))).reading.cofactors == {}


def test_tubes_share_a_column_and_a_scale_only_where_they_share_a_marker(save):
    paths = [save(tube(), "t.fcs"), save(tube(DYES * 3, ("CD19", "CD8")), "b.fcs")]
    table = read_table(paths)
    assert table.columns == ("FSC-A", "CD4", "CD8", "CD19")
    assert np.isnan(values_of(table, 0)[:, 3]).all() and np.isnan(values_of(table, 1)[:, 1]).all()
    assert read_table(paths, columns=["FITC-A"]).columns == ("CD4", "CD19")
    for joined in as_table(table), as_table({path.stem: read_table(path) for path in paths}):
        expected = np.arcsinh(DYES[:, 1] * 3 / table.reading.cofactors["CD8"])
        assert_allclose(values_of(joined, 1)[:, 2], expected, atol=1e-9)


def test_the_scale_is_applied_once_whatever_the_rows_come_in(save, tmp_path):
    table = read_table(save(tube()))
    units = values_of(table)
    model = ISC().fit(table)
    assert agreement(model.labels_, KINDS) > 0.9
    model.save(tmp_path / "model")
    reading = ISC.load(tmp_path / "model").fitted_.reading
    assert reading == table.reading == Reading.from_record(json.loads(json.dumps(reading.record())))

    expected = np.column_stack(
        [units[:, 0], np.arcsinh(units[:, 1:] / [*reading.cofactors.values()])]
    )
    other_scale = as_table(read_table(save(tube()), arcsinh=7))
    frame = pd.DataFrame(units, columns=table.columns).iloc[:, ::-1]
    for X in table, as_table(as_table(table)), other_scale, units, frame, {"site": table}:
        assert_allclose(values_of(as_table(X, columns=table.columns, reading=reading)), expected)
        assert_array_equal(model.predict(X), model.labels_)
    assert_allclose(reading.to_units("CD8", expected[:, 2]), units[:, 2])


def test_a_model_reads_new_files_as_it_read_its_own(save):
    path = save(tube())
    model = ISC().fit(read_table(path, compensate=False, keep_time=True, arcsinh=False))
    fitted = model.fitted_
    as_fitted = {"columns": fitted.columns, "reading": fitted.reading}
    assert_array_equal(values_of(as_table(read_table(path), **as_fitted))[:, 2:], DYES @ SPILL)
    overruled = as_table(read_table(path, compensate=True), **as_fitted)
    assert_allclose(values_of(overruled)[:, 2:], DYES, atol=1e-8)


def test_a_model_of_the_last_release_gets_what_flowio_gave_it(save):
    path = save(tube(P3E="4,1", P4G=2, TIMESTEP=0.01, P1G=5))
    then = flowio.FlowData(path)
    table = as_table(read_table(path), columns=then.pnn_labels, reading=Reading())
    assert_array_equal(values_of(table), then.as_array())


def test_the_command_takes_detectors_and_predicts_as_it_fitted(save, monkeypatch, capsys):
    monkeypatch.chdir(save(tube()).parent)
    fit = "fit cells.fcs -o model --labels fit.csv --no-compensate --arcsinh PE-A=900"
    assert main(fit.split()) == 0
    assert "900 for CD8" in capsys.readouterr().out
    assert main(["predict", "model", "cells.fcs", "--labels", "again.csv"]) == 0
    assert pd.read_csv("again.csv").equals(pd.read_csv("fit.csv"))
    assert main(["fit", "cells.fcs", "-o", "steered", "--exclude-from", "1:PE-A"]) == 0
    assert ISC.load("steered").exclude == {1: ["CD8"]}


def test_plots_show_the_instruments_units_on_an_arcsinh_axis(save):
    fitted = ISC().fit(read_table(save(tube()))).fitted_
    options = {"name": "CD4", "windows": [(1000, 10_000)], "reading": fitted.reading}
    ax = plots.density(None, fitted.bins, 1, fitted.histograms[1], **options)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0", "1000", "10000"]
    assert_allclose(ax.get_xticks(), np.arcsinh(np.array([0, 1000, 10_000]) / 150))
    assert ax.patches[-1].get_x() == pytest.approx(ax.get_xticks()[1])

    label = next(at for at, one in enumerate(fitted.clusters) if "CD4" in one.columns)
    clusters = list(fitted.clusters)
    clusters[label] = replace(clusters[label], bounds={"CD4": (3000, 25_000)})
    ax = plots.cluster(replace(fitted, clusters=tuple(clusters)), label)
    assert [text.get_text() for text in ax.texts] == ["0", "1000", "10000", "[3000, 25000]"]


def test_bounds_rules_and_profiles_are_in_the_instruments_units(save):
    table = read_table(save(tube()))
    frame = pd.DataFrame(np.asarray(table.parts[0].values), columns=table.columns)
    model = ISC().fit({"tube": table})
    assert model.fitted_.reading.cofactors["CD4"] == 150
    for cluster, members in zip(model.clusters_, model.membership(frame).T, strict=True):
        assert frame.eval(cluster.query())[members].mean() == pytest.approx(cluster.rule_recall)
        for name, ends in cluster.bounds.items():
            assert frame[name][members].between(*ends).mean() >= 0.98
    for found in model.levels_[0].clusters, model.sites_["tube"].local_clusters:
        assert max(one.bounds["CD4"][1] for one in found if "CD4" in one.bounds) > 1000
    medians = frame.groupby(model.labels_).CD4.median().loc[0:]
    assert_allclose(model.profile()["median"].CD4[: len(medians)], medians, rtol=0.02, atol=3)
    with Stepper({"tube": table}) as stepper:
        first = [region.bounds for region in model.levels_[0].clusters]
        assert [region.bounds for region in stepper.level.clusters] == first
        stepper.step()
        assert all(stem in first for stem in stepper.stems)
