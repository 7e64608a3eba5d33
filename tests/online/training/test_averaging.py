"""Parameter averaging, and the shards that it and L-BFGS run on."""

import gc
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from leveret import DataError, Model
from leveret.data.file_ranges import expand_paths
from leveret.online.training.averaging_kernels import find_changed_rows, overlay_rows
from leveret.parallel.executor import ThreadExecutor
from leveret.parallel.sparse import SparseRowBlock
from tests.online.training.problems import make_text


def get_rows(model, slots):
    return model.learner.optimizers["weights"].weights.get_rows(np.array(slots, np.uint32))[:, :, 0]


def test_weights_are_averaged_by_squared_gradients(write_file):
    files = [write_file("a.vw", "1 | 1:2 2\n3 | 1\n"), write_file("b.vw", "-4 | 1:3 3\n")]
    shard_models = [Model.from_vw_args() for _ in files]
    for model, file in zip(shard_models, files, strict=True):
        model.learn(file)
    averaged = Model.from_vw_args()
    averaged.learn(files, shards=2, shuffle=False)
    weights, squares, max_values = np.array([get_rows(model, [1, 2, 3]) for model in shard_models]).transpose(
        2, 0, 1
    )
    assert get_rows(averaged, [1, 2, 3])[:, 0] == pytest.approx((weights * squares).sum(0) / squares.sum(0))
    assert get_rows(averaged, [1, 2, 3])[:, 2].tolist() == max_values.max(0).tolist()
    assert averaged.learner.scorer.arrays["limits"].tolist() == [-4, 3]


def test_one_shard_matches_single_learner(write_file):
    data, models = write_file("data.vw", make_text("signs")), [Model(l2=1e-4) for _ in range(2)]
    for _ in range(3):
        models[0].learn(data)
    models[1].learn(data, passes=3, shards=1, shuffle=False)
    assert models[1].predict(data) == pytest.approx(models[0].predict(data), abs=2e-3)


@pytest.mark.parametrize(
    "settings",
    [{}, {"rule": "ftrl"}, {"rule": "coin"}, {"hidden": 8}, {"rank": 2}, {"bits": 30}, {"l1": 1e-5}],
    ids=str,
)
def test_sharded_sorted_file_matches_single_learner_accuracy(write_file, settings):
    examples = make_text("classes", 7000).splitlines(keepends=True)
    single, sharded = Model(**settings), Model(**settings)
    for _ in range(5):
        single.learn(examples[:6000])
    sharded.learn(
        write_file("sorted.vw", "".join(sorted(examples[:6000]))), shards=4, passes=10, shuffle=True
    )
    assert sharded.classes == ["ash", "elm", "oak"]
    assert sharded.evaluate(examples[6000:])["accuracy"] > single.evaluate(examples[6000:])["accuracy"] - 0.02


def test_class_in_one_shard_is_added_to_trained_model(write_file):
    model = Model()
    model.learn(["a | x", "b | y", "c | z"])
    model.learn(
        [write_file("1.vw", "a | x\n"), write_file("2.vw", "new | w\n" * 20), write_file("3.vw", "")],
        shards=3,
        passes=3,
    )
    assert model.predict("| w") == "new"


@pytest.mark.parametrize("name", ["data.vw", "data.vw.gz"])
@pytest.mark.parametrize(
    ("bad_line", "message"), [("1 | a:3kg", "column"), ("7 | a", "not one of the classes")]
)
def test_bad_row_reports_file_and_line(write_file, name, bad_line, message):
    examples = make_text("signs").splitlines()
    data = write_file(name, "\n".join([*examples[:2345], bad_line, *examples[2345:]]))
    with pytest.raises(DataError, match=f"^{name}, line 2346.*{message}"):
        Model(task="binary", classes=["-1", "1"]).learn(data, shards=4)
    for options in ({}, {"lbfgs": True}):
        with pytest.warns(UserWarning, match=f"skipped 1 bad row; the first: {name}, line 2346"):
            Model(task="binary", classes=["-1", "1"]).learn(
                data, shards=4, passes=2, skip_bad_rows=True, **options
            )


@given(
    st.lists(st.sampled_from(["1 | a\n", "2 | bb\r\n", "\n", " \r\n"]), max_size=30),
    st.integers(1, 40),
    st.booleans(),
)
def test_file_ranges_contain_each_example_once_and_whole(tmp_path_factory, lines, size, multiline):
    path = tmp_path_factory.getbasetemp() / "ranges.vw"
    path.write_bytes(content := "".join(lines).encode() + b"1 | end")
    texts = []
    for file_range in expand_paths([str(path)])[0].split(size):
        with file_range.align(multiline=multiline).open() as stream:
            texts.append(stream.read())
    assert b"".join(texts) == content
    for text in list(filter(None, texts))[:-1]:
        assert text.endswith(b"\n") and not (multiline and text[:-1].rpartition(b"\n")[2].strip())


def test_patterns_and_urls_match_file_list(write_file):
    names = [
        write_file(f"part{index}.vw" + ".gz" * index, make_text("signs", seed=index)) for index in range(2)
    ]
    models = [Model() for _ in range(3)]
    for model, data in zip(models, [names, "part*", f"file://{Path.cwd()}/part*"], strict=True):
        model.learn(data, shards=3)
    assert len({pickle.dumps(model) for model in models}) == 1
    with pytest.raises(DataError, match="no file matches"):
        Model().learn("other*", shards=2)


def test_table_shards_share_one_schema(write_file):
    rows = [f"{index % 7},{'ab'[index % 2]},{index % 7 + 10 * (index % 2)}\n" for index in range(600)]
    names = [write_file(f"{index}.csv", "size,kind,price\n" + "".join(rows[index::3])) for index in range(3)]
    for data in (names, f"file://{Path.cwd()}/*.csv", names[0]):
        model = Model(label="price", task="regression")
        model.learn(data, shards=3, lbfgs=True, passes=50)
        assert model.predict({"size": 3, "kind": "b"}) == pytest.approx(13, abs=0.05)
    write_file("2.csv", "size,kind,price\n1,a,1\n1,a,cheap\n")
    with pytest.raises(DataError, match=r"^2\.csv, line 3"):
        model.learn(names, shards=3)


@pytest.mark.parametrize("options", [{"shards": 2, "passes": 5}, {"lbfgs": True, "passes": 20}])
def test_outlier_is_clipped_and_reported(write_file, options):
    data = write_file("data.vw", "2 | x:2\n-2 | x:-2\n" * 600 + "1 | x:1e9\n" + "2 | x:2\n" * 50)
    model = Model(task="regression")
    with pytest.warns(UserWarning, match="data.vw, line 1201: outlier clipped: value 1e.09"):
        model.learn(data, **options)
    assert model.predict("| x:2") == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("solver_flags", ["--shards 3", "--lbfgs"])
def test_namespace_absent_from_all_shards_is_reported(solver_flags, write_file, run_cli):
    write_file("data.vw", "1 |a x\n-1 |a y\n" * 900 + "1 |rare z\n")
    warnings = run_cli(
        f"train data.vw {solver_flags} --passes 2 --ignore rare --ignore usr -o model --quiet"
    ).stderr
    assert warnings == "warning: the namespace 'usr' is not in the data; check its spelling\n"


@given(
    st.sampled_from([{}, {"classes": ("a", "b", "c")}, {"sparse_weights": True}, {"rule": "coin"}]),
    st.integers(0, 2**16),
)
def test_find_changed_rows_matches_brute_force(settings, seed):
    rng, task = np.random.default_rng(seed), "multiclass" if "classes" in settings else "regression"
    table = Model(task=task, label_scale=None if "classes" in settings else 1.0, bits=13, **settings)
    table = table.learner.optimizers["weights"].weights
    shape = (2**13, table.stored_state_count, table.output_count)
    before, after = (rng.random((2, *shape)) < 0.1).astype(np.float32)
    known_slots = np.flatnonzero(before.any(axis=(1, 2))).astype(np.uint32)
    table.set_rows(np.arange(2**13), after)
    slots, rows = find_changed_rows(table, SparseRowBlock(known_slots, before[known_slots]))
    assert slots.tolist() == np.flatnonzero((before != after).any(axis=(1, 2))).tolist()
    assert (rows == after[slots]).all()
    slots, rows = overlay_rows(SparseRowBlock(known_slots, before[known_slots]), SparseRowBlock(slots, rows))
    assert (rows == after[slots]).all()
    assert not np.delete(after, slots, axis=0).any()


@pytest.mark.parametrize("options", [{}, {"lbfgs": True}], ids=["averaging", "lbfgs"])
def test_inconsistent_label_in_byte_range_reports_line_in_file(write_file, options):
    examples = make_text("signs").splitlines()
    data = write_file("data.vw", "\n".join([*examples[:2345], "yes | a", *examples[2345:]]))
    with pytest.raises(DataError, match=r"^data\.vw, line 2346: the label 'yes' is not a number"):
        Model().learn(data, shards=4, passes=2, **options)


@pytest.mark.parametrize("name", ["data.vw", "data.vw.gz"], ids=["byte ranges", "read locally"])
def test_spilled_shards_are_released_without_garbage_collection(write_file, monkeypatch, name):
    data, in_memory, spilled = write_file(name, make_text("signs")), Model(), Model()
    in_memory.learn(data, shards=3, passes=2)
    files, create_file = [], tempfile.TemporaryFile

    def create_tracked_file(*arguments, **options):
        files.append(create_file(*arguments, **options))
        return files[-1]

    monkeypatch.setattr(tempfile, "TemporaryFile", create_tracked_file)
    monkeypatch.setattr(ThreadExecutor, "get_data_memory_limit", staticmethod(lambda: 0))
    gc.disable()
    try:
        spilled.learn(data, shards=3, passes=2)
        assert {file.closed for file in files} == {True}
    finally:
        gc.enable()
    assert pickle.dumps(spilled) == pickle.dumps(in_memory)
