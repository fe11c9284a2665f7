"""Columns that describe the labels without being searched."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from isc_dask import ISC, read_table
from isc_dask.cli import main


@pytest.fixture(scope="module")
def seasons():
    rng = np.random.default_rng(0)
    days = pd.Series(pd.date_range("2023-01-01", periods=730))
    warm = days.dt.month.between(5, 9).to_numpy()
    frame = pd.DataFrame(rng.normal(size=(730, 4)) + 6 * warm[:, None]).add_prefix("x")
    price = rng.normal(100 + 50 * warm, 5)
    return frame.assign(day=days, price=price, label=np.where(warm, "warm", "cold"))


def assert_warm_months(model):
    shares = model.profile()["day"]
    assert list(shares.columns[shares.loc[1] > 0]) == ["May", "Jun", "Jul", "Aug", "Sep"]
    assert shares.loc[1, "May"] == pytest.approx(31 / 153, abs=1e-4)


@pytest.mark.parametrize("style", ["%Y-%m-%d %H:%M", "%d.%m.%Y", "%m/%d/%Y", "%d-%m-%y", None])
def test_dates_are_described_by_month(seasons, style, tmp_path):
    frame = seasons.assign(day=seasons["day"].dt.strftime(style)) if style else seasons
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    files = read_table(tmp_path / "t.csv"), read_table(tmp_path / "t.parquet")
    for X in frame, dd.from_pandas(frame, 2), *files:
        assert_warm_months(ISC().fit(X))


def test_described_columns_change_no_label_and_are_not_needed_again(seasons, tmp_path):
    bare = seasons.filter(like="x")
    labels = ISC().fit(bare).labels_
    seasons[:300].to_csv(tmp_path / "a.csv", index=False)
    seasons[300:].to_csv(tmp_path / "b.csv", index=False)
    sites, files = {"a": seasons[:300], "b": seasons[300:]}, read_table(tmp_path / "*.csv")
    for X in seasons, pa.table(seasons), dd.from_pandas(seasons, 3), sites, files:
        model = ISC(describe=["price", "label"]).fit(X)
        assert model.fitted_.columns == tuple(bare)
        np.testing.assert_array_equal(model.predict(bare), labels)
        assert_warm_months(model)
        profile = model.profile()
        assert profile["level"]["label"][[0, 1]].tolist() == ["cold", "warm"]
        median = seasons["price"][labels == 1].median()
        assert profile["median"]["price"][1] == pytest.approx(median, abs=0.3)


def test_a_level_of_fewer_than_three_rows_of_a_label_is_not_shown(seasons):
    frame = seasons.copy()
    frame.loc[[0, 1], "label"] = "warm"
    shares = ISC(describe="label").fit(frame).profile()["label"]
    assert shares.loc[0, "warm"] == 0
    assert shares.loc["all", "warm"] == pytest.approx(306 / 728, abs=1e-4)


def test_a_later_batch_is_described(seasons):
    model = ISC(describe=["price"]).partial_fit(seasons[:365]).partial_fit(seasons[365:])
    assert_warm_months(model)
    assert model.profile()["median"]["price"][1] == pytest.approx(150, abs=2)


@pytest.mark.parametrize("describe", [["absent"], ["note"], 3])
def test_what_cannot_be_described_is_refused(seasons, describe):
    with pytest.raises(ValueError, match="describe"):
        ISC(describe=describe).fit(seasons.assign(note=[f"n{at}" for at in range(730)]))


def test_the_command_describes_and_the_store_keeps_it(seasons, tmp_path, capsys):
    seasons.to_csv(tmp_path / "t.csv", index=False)
    source, store, profile = (str(tmp_path / name) for name in ("t.csv", "m.zarr", "p.csv"))
    assert not main(["fit", source, "--describe", "price,label", "-o", store, "--profile", profile])
    assert "warm 100%" in capsys.readouterr().out
    assert_warm_months(ISC.load(store))
    flat = pd.read_csv(profile).set_index(["column", "label"])
    assert flat.loc[("label", 1), "level"] == "warm"
