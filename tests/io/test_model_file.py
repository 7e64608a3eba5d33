import contextlib
import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies

import leveret
from leveret import LeveretError, Model, ModelError
from leveret.io import model_file
from leveret.io.model_file import parse_model, read_model, serialize_model

LINES = [f"{1 + index % 3} |a f{index % 3} x:{index % 4} |b g{index % 5}" for index in range(30)]
MODEL_OPTIONS = {
    "linear": {"task": "regression", "cross": "a,b", "l1": 1e-3},
    "classes": {"task": "multiclass", "bits": 30},
    "tournament": {"task": "multiclass", "reduction": "tournament", "errors": 1},
    "network": {"task": "multiclass", "hidden": 3, "direct": True},
    "factors": {"task": "regression", "rank": 2},
}
ARRAYS = numpy_strategies.arrays(
    st.sampled_from(["<f4", "<f8", ">f4", "<u4", "<i8", "i1", "?"]).map(np.dtype),
    numpy_strategies.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5),
)
EDGE_CASE_VALUES = st.sampled_from(
    [None, True, -1, 0, 1, 2, 7, 33, 2**64, 0.5, 1e38, "", "a,b", [], ["1"], ["*,*"], {}]
)


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model"


@pytest.fixture(scope="module", params=MODEL_OPTIONS)
def stored_model(request, model_path):
    model = Model(**{"bits": 10, **MODEL_OPTIONS[request.param]})
    model.learn(LINES)
    model.save(model_path)
    return read_model(model_path)


def load_online_model(path, header, arrays):
    path.write_bytes(serialize_model("online", header, arrays.items()))
    return leveret.load(path)


def describe_arrays(arrays):
    return [(name, array.dtype, array.shape, array.tobytes()) for name, array in arrays.items()]


@given(st.dictionaries(st.text(), ARRAYS))
def test_header_and_arrays_round_trip(arrays):
    parsed = parse_model(serialize_model("any", {"name": "é"}, arrays.items()), "model")
    assert (parsed.kind, parsed.header) == ("any", {"name": "é"})
    assert describe_arrays(parsed.arrays) == describe_arrays(arrays)


def test_every_truncation_and_modified_byte_is_detected():
    content = serialize_model("any", {}, [("weights", np.arange(5.0))])
    for index in range(len(content)):
        modified = content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :]
        for corrupt in (content[:index], modified):
            with pytest.raises(ModelError):
                parse_model(corrupt, "model")


def test_load_rejects_pickle(write_file):
    with pytest.raises(ModelError, match="not a Leveret model"):
        leveret.load(write_file("model", pickle.dumps(Model())))


def test_newer_format_or_unknown_kind_requires_upgrade(write_file, monkeypatch):
    with pytest.raises(ModelError, match="upgrade"):
        leveret.load(write_file("model", serialize_model("future", {}, [])))
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", 2)
        write_file("model", serialize_model("online", {}, []))
    with pytest.raises(ModelError, match="upgrade"):
        leveret.load("model")


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=100)
@given(data=st.data())
def test_invalid_content_with_valid_checksum_is_rejected_or_usable(stored_model, model_path, data):
    header, arrays = copy.deepcopy(stored_model.header), dict(stored_model.arrays)
    array_names, option_names = st.sampled_from(sorted(arrays)), st.sampled_from(sorted(header["settings"]))
    header["settings"].update(data.draw(st.dictionaries(option_names, EDGE_CASE_VALUES, max_size=1)))
    arrays.update(data.draw(st.dictionaries(array_names, ARRAYS, max_size=1)))
    for name in data.draw(st.sets(array_names, max_size=1)):
        del arrays[name]
    try:
        model = load_online_model(model_path, header, arrays)
    except ModelError:
        return
    with contextlib.suppress(LeveretError):
        model.learn(LINES)
        assert len(model.predict(LINES)) == len(LINES)


@pytest.mark.parametrize("slot", [-1, float("nan"), 2**40])
def test_slot_outside_table_is_rejected(stored_model, model_path, slot):
    slots = np.full(len(stored_model.arrays["weights.slots.0"]), slot)
    with pytest.raises(ModelError, match="do not fit the table"):
        load_online_model(model_path, stored_model.header, {**stored_model.arrays, "weights.slots.0": slots})
