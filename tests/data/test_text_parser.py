"""The compiled parser, compared with a reference implementation and on arbitrary bytes."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.utils import murmurhash3_32

from leveret import DataError, Model
from leveret.data.batch import Batch
from leveret.data.config import ParserConfig
from leveret.data.text.parser import PADDING, TextParser

NAMES = st.text(st.characters(codec="utf-8", exclude_characters=" \t\r\n:|"), min_size=1, max_size=20)
NAMES |= st.integers(0, 10**12).map(str)
NUMBERS = st.one_of(
    st.floats(-1e30, 1e30).map(repr),
    st.integers(-(10**20), 10**20).map(str),
    st.decimals(-1000, 1000, places=3).map(str),
    st.sampled_from(["+2", ".5", "5.", "1E3", "-0", "0.000000000001", "123456789.123456789"]),
)
FRAGMENTS = [
    *(bytes([byte]) for byte in b"| :,'\n\r\t\0#.-e0159a\xff"),
    b"shared",
    b"qid:",
    b"nan",
    b"1e39",
    b"x" * 9,
]
NOISE = st.lists(st.sampled_from(FRAGMENTS), max_size=60).map(b"".join)


def parse_text(text, config, is_svmlight=False):
    return TextParser(config, is_svmlight).parse(text + b"\n" + bytes(PADDING), len(text) + 1, True)


def compute_reference_hash(name, seed, hash_numbers):
    if name.isascii() and name.isdigit() and not hash_numbers:
        return (int(name) + seed) % 2**32
    return murmurhash3_32(name, seed, positive=True)


@settings(max_examples=200)
@given(NAMES, st.lists(st.tuples(NAMES, NUMBERS), max_size=8), st.integers(0, 2**32 - 1), st.booleans())
def test_hashes_and_values_match_reference(namespace, features, seed, hash_numbers):
    line = f"1 |{namespace} " + " ".join(f"{name}:{value}" for name, value in features)
    batch = parse_text(line.encode(), ParserConfig(hash_seed=seed, hash_numbers=hash_numbers))
    nonzero = [(name, np.float32(value)) for name, value in features if np.float32(value)]
    namespace_seed = compute_reference_hash(namespace, seed, hash_numbers)
    assert batch.bad_rows == []
    assert batch.get_arrays()["hashes"].tolist() == [
        compute_reference_hash(name, namespace_seed, hash_numbers) for name, _ in nonzero
    ]
    np.testing.assert_allclose(
        batch.get_arrays()["values"], [value for _, value in nonzero], rtol=2e-7, atol=2e-45
    )


@pytest.mark.parametrize(
    ("start", "label", "importance", "initial", "tag"),
    [
        ("1 ", 1, 1, 0, b""),
        ("1", None, 1, 0, b"1"),
        ("1 2", 1, 1, 0, b"2"),
        ("1 2 ", 1, 2, 0, b""),
        ("-1 2 0.5 'id ", -1, 2, 0.5, b"id"),
        ("", None, 1, 0, b""),
    ],
)
def test_label_importance_initial_and_tag(start, label, importance, initial, tag):
    arrays = parse_text(f"{start}|a b".encode(), ParserConfig()).get_arrays()
    (line,) = arrays["lines"]
    np.testing.assert_equal(line["label"], np.nan if label is None else label)
    assert (line["importance"], line["initial"]) == (importance, initial)
    assert arrays["text"][slice(*line["tag"])].tobytes() == tag


@pytest.mark.parametrize("labels", ["number", "class", "classes", "costs"])
@pytest.mark.parametrize("is_svmlight", [False, True])
@settings(max_examples=100)
@given(NOISE | st.binary(), st.booleans())
def test_arbitrary_bytes_give_valid_batch_with_one_example_per_line(labels, is_svmlight, text, with_shapes):
    shapes = {"affixes": ("+2", "-7a"), "spellings": ("",)} if with_shapes else {}
    batch = parse_text(text, ParserConfig(labels=labels, **shapes), is_svmlight)
    assert len(Batch.from_arrays(batch.get_arrays())) == len(batch)
    assert np.isfinite(batch.get_arrays()["values"]).all()
    if not is_svmlight:
        assert len(batch) == sum(bool(line.strip(b" \t\r")) for line in text.split(b"\n"))


@pytest.mark.parametrize(
    "flags", ["-q ::", "--oaa 9 --ngram 2", "--multilabel_oaa 9", "--csoaa 9", "--csoaa_ldf m"]
)
@given(st.lists(NOISE, max_size=5))
def test_arbitrary_text_leaves_model_usable(flags, texts):
    model = Model.from_vw_args(f"-b 8 {flags}")
    for text in texts:
        line = b"|".join([text, text]).decode(errors="replace")
        for data in (line, [line]):
            with contextlib.suppress(DataError):
                model.learn(data)
    assert model.predict("1 | a") is not None
