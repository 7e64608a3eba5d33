import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leveret.data.vocabulary import Vocabulary, unpack_vocabulary


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.binary(max_size=20) | st.text("a\0", max_size=20).map(str.encode), max_size=200))
def test_ids_match_dict_insertion_order(words):
    expected = {}
    ids = [expected.setdefault(word, len(expected)) for word in words]
    vocabulary = Vocabulary()
    assert vocabulary.encode_words(words).tolist() == ids
    copy = pickle.loads(pickle.dumps(vocabulary))
    assert copy.encode_words(words, grow=False).tolist() == ids
    assert len(copy) == len(expected)


def test_ids_are_stable_across_resizes():
    words = [f"{'x' * (number % 13)}{number}é" for number in range(100_000)]
    vocabulary = Vocabulary(words)
    assert vocabulary.get_words() == words
    assert vocabulary.encode_words([words[-1], "unknown"], grow=False).tolist() == [99_999, -1]


def test_merging_maps_ids():
    vocabulary = Vocabulary(["a", "b"])
    assert vocabulary.encode_vocabulary(Vocabulary(["c", "a"]), grow=False).tolist() == [-1, 0]
    assert vocabulary.encode_vocabulary(Vocabulary(["c", "a"])).tolist() == [2, 0]


@pytest.mark.parametrize("offsets", [[0, 9], [-1, 1], [2, 1], [0, 1, 2]])
def test_invalid_offsets_and_duplicates_are_rejected(offsets):
    with pytest.raises(ValueError, match=r"outside|repeats"):
        unpack_vocabulary(np.frombuffer(b"aab", np.uint8), np.array(offsets))
