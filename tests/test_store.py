"""Saving and loading: nothing is lost, nothing is half written, and damage is noticed."""

import dataclasses
import itertools
import json
import runpy
import shutil
from pathlib import Path
from types import NoneType, UnionType
from typing import get_args, get_origin, get_type_hints
from unittest import mock

import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import Client
from sklearn.datasets import make_blobs

from isc_dask import ISC
from isc_dask.describing.past import Past
from isc_dask.io import outputs
from isc_dask.io.store import chunks
from isc_dask.io.store.models import load_model, save_model
from isc_dask.io.store.records import ARRAY, FLOAT, INT, Packer, dict_of, record
from isc_dask.io.store.schema import FITTED
from isc_dask.labelling.labeller import Labeller
from isc_dask.model.fitted import Fitted

STORES = Path(__file__).parent / "stores"
make_sites = runpy.run_path(str(STORES / "write_version_1.py"))["make_sites"]
LABELS = np.random.default_rng(0).integers(-1, 3, 1000).astype(np.int32)


@pytest.fixture(scope="module")
def model():
    return ISC(align_sites=True).fit(make_sites())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.zarr"


@pytest.fixture
def save(model, path, monkeypatch):
    """Saves other labels with the model, in several chunks."""
    monkeypatch.setattr(chunks, "CHUNK_LENGTH", 400)
    small = dataclasses.replace(model.fitted_, profiles=())
    return lambda labels, **options: save_model(path, {}, small, labels, **options)


def assert_same(first, second):
    if dataclasses.is_dataclass(first):
        assert type(first) is type(second)
        for field in dataclasses.fields(first):
            assert_same(getattr(first, field.name), getattr(second, field.name))
    elif isinstance(first, dict):
        assert_same(list(first.items()), list(second.items()))
    elif isinstance(first, tuple | list):
        assert type(first) is type(second)
        for pair in zip(first, second, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(first, second, strict=isinstance(first, np.ndarray))


def test_a_loaded_model_is_the_saved_one(model, path):
    model.save(path)
    loaded, rows = ISC.load(path), make_sites(seed=1)
    assert_same(model.fitted_, loaded.fitted_)
    assert_same(model.labels_, loaded.labels_)
    assert_same(model._leaves, loaded._leaves)
    assert isinstance(loaded.labels_, np.ndarray)
    assert_same(model.predict(rows), loaded.predict(rows))
    assert_same(model.membership(rows), loaded.membership(rows))
    assert_same(zarr.open_array(path / "labels", mode="r")[:], model.labels_)


def test_a_model_without_clusters_survives(path):
    model = ISC().fit(np.ones((20, 2)))
    model.save(path)
    assert_same(model.fitted_, ISC.load(path).fitted_)


def test_parameters_keep_their_types(model, path):
    params = {
        "eps": [{0: np.float32(0.1), "0": float("inf"), np.int64(2): float("nan")}, "auto", None],
        "min_samples": np.array([5, 6]),
        "include": {1: ("a", 2), 2: {"float": "nan"}},
        "align_sites": np.True_,
    }
    save_model(path, params, model.fitted_, model.labels_)
    assert repr(load_model(path)[0]) == repr(params)
    json.loads((path / "zarr.json").read_text(), parse_constant=pytest.fail)


def test_records_may_gain_and_lose_fields():
    old = dataclasses.make_dataclass("Old", ["kept", "gone"])
    new = dataclasses.make_dataclass("New", ["kept", ("added", int, 7)])
    packer, kept = Packer(), dict_of(INT, FLOAT)
    stored = record(old, kept=kept, gone=ARRAY).write(old({3: -np.inf}, np.zeros((0, 2))), packer)
    loaded = record(new, kept=kept, added=INT).read(json.loads(json.dumps(stored)), packer.pools())
    assert loaded == new({3: -np.inf}, 7)


def example(hint):
    """A value of this type, with one item in each container and nothing left at None."""
    if dataclasses.is_dataclass(hint):
        return hint(**{name: example(own) for name, own in get_type_hints(hint).items()})
    origin, items = get_origin(hint), [one for one in get_args(hint) if one not in (..., NoneType)]
    if origin is UnionType:
        return example(items[0])
    if origin in (tuple, dict):
        values = tuple(map(example, items))
        return values if origin is tuple else dict([values])
    return {int: 7, float: 0.125, str: "text", bool: True, np.ndarray: np.arange(3)}[hint]


def test_the_schema_has_every_field_of_every_record():
    def check(value, stored):
        if dataclasses.is_dataclass(value):
            names = [field.name for field in dataclasses.fields(value)]
            assert set(stored) == set(names), f"{type(value).__name__} and its schema differ"
            for name in names:
                check(getattr(value, name), stored[name])
        elif isinstance(value, tuple):
            check(value[0], stored[0])
        elif isinstance(value, dict) and isinstance(stored, list):
            check(*value.values(), stored[0][1])

    fitted, packer = example(Fitted), Packer()
    stored = json.loads(json.dumps(FITTED.write(fitted, packer)))
    check(fitted, stored)
    assert_same(FITTED.read(stored, packer.pools()), fitted)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_loaded_model_is_cut_finer(path, lazy):
    X = make_blobs(900, 5, centers=3, random_state=0)[0]
    model = ISC().fit(da.from_array(X, chunks=(400, 5)) if lazy else X)
    model.save(path)
    model.save(path, overwrite=True)
    finer = ISC.load(path).cut(8)
    assert isinstance(finer, da.Array) == lazy
    assert set(np.asarray(finer)) - {-1} == set(range(8))
    assert_same(np.asarray(finer), np.asarray(model.cut(8)))
    (path / "leaves" / "c" / "0").unlink()
    with pytest.raises(ValueError, match="damaged"):
        ISC.load(path)


def test_many_arrays_take_no_more_files(model, tmp_path):
    for name, n_arrays in ("few", 1), ("many", 2000):
        profiles = tuple(np.full((2, 3), at) for at in range(n_arrays))
        save_model(
            tmp_path / name, {}, dataclasses.replace(model.fitted_, profiles=profiles), LABELS
        )
    assert_same(load_model(tmp_path / "many")[1].profiles, profiles)
    assert len(list(tmp_path.glob("many/**/*"))) == len(list(tmp_path.glob("few/**/*")))


@pytest.mark.parametrize("known", [True, False])
def test_lazy_labels_with_irregular_blocks_come_back_lazy(save, path, known):
    lazy = da.from_array(LABELS, chunks=((3, 0, 450, 7, 540),))
    save(lazy if known else lazy[lazy > -5])
    labels = load_model(path)[2]
    assert isinstance(labels, da.Array)
    assert_same(labels.compute(), LABELS)


def test_lazy_labels_can_be_saved_over_their_own_store(save, path):
    save(da.from_array(LABELS, chunks=300))
    loaded = ISC.load(path)
    loaded.save(path, overwrite=True)
    assert_same(loaded.labels_.compute(), LABELS)
    assert_same(ISC.load(path).labels_.compute(), LABELS)
    save(LABELS[::-1], overwrite=True)
    with pytest.raises(ValueError, match="was changed"):
        loaded.labels_.compute()


def test_workers_write_and_read_the_labels(save, path):
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=2, threads_per_worker=1, **options):
        save(da.from_array(LABELS, chunks=300))
        assert_same(load_model(path)[2].compute(), LABELS)


def test_workers_that_do_not_see_the_store_send_their_chunks(save, path, monkeypatch):
    write = chunks._write_block

    def elsewhere(block, path, block_id=None):
        return write(block, path / "unmounted", block_id)

    monkeypatch.setattr(chunks, "_write_block", elsewhere)
    save(da.from_array(LABELS, chunks=300))
    assert_same(load_model(path)[2].compute(), LABELS)


def test_nothing_is_replaced_unasked(save, path):
    save(LABELS)
    with pytest.raises(FileExistsError, match="--overwrite"):
        save(LABELS[:5])
    (path / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match=r"notes\.txt"):
        save(LABELS[:5], overwrite=True)
    assert_same(load_model(path)[2], LABELS)


@pytest.mark.parametrize(
    "make", [lambda path: path.write_text("x"), zarr.create_group, lambda p: zarr.save(p, LABELS)]
)
def test_what_is_not_a_model_is_never_replaced_or_loaded(save, path, make):
    make(path)
    with pytest.raises(FileExistsError, match="never replaced"):
        save(LABELS, overwrite=True)
    with pytest.raises(ValueError, match="not a model"):
        load_model(path)


def test_wrong_paths_are_named_and_not_created(model, path):
    with pytest.raises(FileNotFoundError, match="No such model"):
        load_model(path)
    with pytest.raises(FileNotFoundError, match="no folder"):
        model.save(path / "deeper")
    with pytest.raises(ValueError, match="not a URL"):
        model.save("memory://model.zarr")
    assert not path.exists()


def test_a_failed_write_leaves_the_old_store(save, path):
    def fail(block):
        raise OSError("disk full")

    save(LABELS)
    with pytest.raises(OSError, match="disk full"):
        save(da.from_array(LABELS).map_blocks(fail, meta=LABELS[:0]), overwrite=True)
    assert_same(load_model(path)[2], LABELS)
    assert list(path.parent.iterdir()) == [path]


def test_a_kill_at_any_rename_leaves_a_whole_store(save, path, monkeypatch, tmp_path_factory):
    save(LABELS)
    rename, moments = Path.rename, []

    def rename_and_copy(source, target):
        moved = rename(source, target)
        moments.append(shutil.copytree(path.parent, tmp_path_factory.mktemp("killed") / "copy"))
        return moved

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", rename_and_copy)
        save(LABELS[:5], overwrite=True)
    stores = [moment / path.name for moment in moments]
    assert [len(load_model(store)[2]) for store in stores] == [1000, 5, 5]
    ISC.load(stores[0]).save(stores[0], overwrite=True)
    assert stores[0].is_dir() and len(load_model(stores[0])[2]) == 1000


def interrupting(patch, name, call, interruption):
    """Run `interruption` just before this call of a Zarr function, and no other."""
    function, calls = getattr(zarr, name), itertools.count()

    def interrupted(*arguments, **options):
        if next(calls) == call:
            patch.undo()
            interruption()
        return function(*arguments, **options)

    patch.setattr(zarr, name, interrupted)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_load_that_a_save_overtakes_gets_the_new_model(save, path, lazy):
    def save_labels(labels):
        save(da.from_array(labels) if lazy else labels, overwrite=True)

    newer = LABELS[:900][::-1]  # as many chunks as before, so only the checksums differ
    save_labels(LABELS)
    with mock.patch.object(zarr, "open_array", wraps=zarr.open_array) as opened:
        load_model(path)
    last = opened.call_count - 1
    for call in (0, 1, last - 1, last):
        save_labels(LABELS)
        with pytest.MonkeyPatch.context() as patch:
            interrupting(patch, "open_array", call, lambda: save_labels(newer))
            labels = load_model(path)[2]
        assert_same(np.asarray(labels), newer)


@pytest.mark.parametrize("read", ["model", "lazy labels"])
def test_a_read_between_the_renames_of_a_save_succeeds(save, path, read):
    save(da.from_array(LABELS))
    lazy = load_model(path)[2]
    opener, reading, expected = {
        "model": ("open_group", lambda: np.asarray(load_model(path)[2]), LABELS),
        "lazy labels": ("open_array", lambda: lazy.compute(scheduler="sync"), LABELS),
    }[read]
    with pytest.MonkeyPatch.context() as patch:
        interrupting(patch, opener, 0, lambda: path.rename(path.with_name(".model.zarr.replaced")))
        assert_same(reading(), expected)
    assert not path.exists()


def test_a_store_that_never_stands_still_is_not_called_damaged(save, path, monkeypatch):
    save(LABELS)
    monkeypatch.setattr(outputs, "MOST_READS", 2)
    with pytest.raises(OSError, match="replaced during each of 2 attempts"):
        outputs.read_whole(path, lambda: save(LABELS, overwrite=True))


DAMAGE = {
    "lost": Path.unlink,
    "cut short": lambda file: file.write_bytes(file.read_bytes()[:20]),
    "swapped": lambda file: shutil.copy(file.with_name("1"), file),
}


@pytest.fixture(scope="module")
def chunked_stores(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chunked")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "CHUNK_LENGTH", 400)
        for name, labels in {"eager": LABELS, "lazy": da.from_array(LABELS)}.items():
            save_model(folder / name, {}, model.fitted_, labels)
    return folder


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    ("kind", "array"), [("eager", "labels"), ("lazy", "labels"), ("eager", "arrays/float64")]
)
def test_a_damaged_chunk_is_noticed(chunked_stores, path, kind, array, damage):
    shutil.copytree(chunked_stores / kind, path)
    DAMAGE[damage](path / array / "c" / "0")
    with pytest.raises(ValueError, match="damaged"):
        np.asarray(load_model(path)[2])


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("zarr.json", '"n_rows": 2000', '"n_rows": 2001', "damaged"),
        ("zarr.json", "{", "", "damaged"),
        ("zarr.json", '"version": 1', '"version": 3', "version 3.*Upgrade"),
        ("labels/zarr.json", "2000", "1999", "damaged"),
        ("arrays/float64/zarr.json", "float64", "int64", "damaged"),
    ],
)
def test_altered_or_newer_metadata_is_refused(path, file, old, new, message):
    shutil.copytree(STORES / "version_1.zarr", path)
    (path / file).write_text((path / file).read_text().replace(old, new, 1))
    with pytest.raises(ValueError, match=message):
        load_model(path)


def test_version_1_loads_predicts_and_learns():
    model = ISC.load(STORES / "version_1.zarr")
    assert len(model.fitted_.assigner.boxes.priors) and model.fitted_.assigner.trees
    assert list(model.sites_) == ["north", "south"]
    assert model.exclude == {3: ["c"]}
    assert_same(model.predict(make_sites()), model.labels_)
    before = {cluster.id: cluster.columns for cluster in model.clusters_}
    assert set(before.values()) == {("a", "b"), ("c",)}
    model.partial_fit(make_sites(seed=1))
    assert model.fitted_.n_rows == 4000
    assert {cluster.id: cluster.columns for cluster in model.clusters_}.items() >= before.items()


def test_version_1_with_borders_and_nested_trees_answers_as_it_did(path):
    script = runpy.run_path(str(STORES / "write_version_1_trees.py"))
    model, queries = ISC.load(script["STORE"]), script["make_queries"]()
    trees, answers = model.fitted_.assigner.trees, np.load(STORES / "version_1_trees.npz")
    assert [tree.parent >= 0 for tree in trees if tree.borders] == [False, True]
    assert all(cluster.separated for cluster in model.clusters_)
    model.save(path)
    assert zarr.open_group(path, mode="r").attrs["version"] == 2
    for one in model, ISC.load(path):
        assert_same(one.predict(queries), answers["labels"])
        assert_same(one.membership(queries), answers["members"])
        assert one.fitted_.reading.missing == ("-9",)
        marked, blank = (np.c_[np.full(len(queries), gap), queries[:, 1:]] for gap in (-9, np.nan))
        assert_same(one.membership(marked), one.membership(blank))
    unbordered = tuple(dataclasses.replace(tree, borders=None) for tree in trees)
    assigner = dataclasses.replace(model.fitted_.assigner, trees=unbordered)
    assert (Labeller(assigner).labels(queries) != answers["labels"]).any()


def test_version_1_with_nested_trees_learns_on():
    script = runpy.run_path(str(STORES / "write_version_1_trees.py"))
    model, rows = ISC.load(script["STORE"]), script["make_rows"]()
    past = Past(model.fitted_).replay(1.0)
    np.testing.assert_allclose(np.corrcoef(past.T), np.corrcoef(rows.T), atol=0.1)
    groups = {cluster.id for cluster in model.clusters_ if set(cluster.dimensions) <= {2, 3, 4, 5}}
    model.partial_fit(script["make_rows"](1)[::3])
    assert model.fitted_.n_rows == 4000
    assert len(groups) == 3 and groups <= {cluster.id for cluster in model.clusters_}


def test_version_2_loads_predicts_cuts_and_learns():
    script = runpy.run_path(str(STORES / "write_version_2.py"))
    model, rows = ISC.load(script["STORE"]), script["make_rows"]()
    assert_same(model.predict(rows), model.labels_)
    assert_same(model.cut(7, X=rows), model.cut(7))
    assert len(set(model.cut(7))) == 7
    before = {cluster.id for cluster in model.clusters_}
    assert before <= {one.id for one in model.partial_fit(script["make_rows"](1)).clusters_}
