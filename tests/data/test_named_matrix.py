"""Conversion of batches to sparse matrices with named columns."""

import numpy as np
import pytest

from leveret.data.config import ParserConfig, ReaderConfig
from leveret.data.examples import read_examples
from leveret.data.named_matrix import build_named_matrix, to_csr_batch
from leveret.data.vocabulary import Vocabulary


def parse_lines(lines, **reading):
    return read_examples(lines, ParserConfig(keep_names=True), ReaderConfig(**reading))


def test_columns_are_named_and_duplicates_are_summed():
    result = build_named_matrix(parse_lines(["1 2 | a b:2 a |n a:0.5", "| :3 :4", "-1 |n:2 a"]))
    assert result.vocabulary.get_words() == ["a", "b", "n^a", "0", "1"]
    assert result.matrix.toarray().tolist() == [[2, 2, 0.5, 0, 0], [0, 0, 0, 3, 4], [0, 0, 2, 0, 0]]
    np.testing.assert_array_equal(result.labels, [1, np.nan, -1])
    assert result.importances.tolist() == [2, 1, 1]


def test_fixed_vocabulary_and_bad_row_alignment():
    result = build_named_matrix(
        parse_lines(["1 | a b", "1 | b c:3kg", "1 | b:2"], skip_bad_rows=True), Vocabulary(["b"])
    )
    assert result.matrix.toarray().tolist() == [[1], [0], [2]]
    assert result.skipped.tolist() == [False, True, False]


def test_matrix_round_trips_through_many_batches():
    dense = np.random.default_rng(0).poisson(0.5, (20_000, 50))
    lines = ["1 " + " ".join(f"{index}:{row[index]}" for index in np.flatnonzero(row)) for row in dense]
    result = build_named_matrix(parse_lines(lines, format="svmlight"))
    np.testing.assert_array_equal(
        result.matrix.toarray(), dense[:, list(map(int, result.vocabulary.get_words()))]
    )


def test_namespaces_can_be_merged():
    (batch,) = parse_lines(["|s a |b a c"])
    assert to_csr_batch(batch, Vocabulary(), namespaces=False).columns.tolist() == [0, 0, 1]


def test_empty_input_and_batches_without_names():
    assert build_named_matrix([]).matrix.shape == (0, 0)
    with pytest.raises(ValueError, match="keep_names=True"):
        build_named_matrix(read_examples(["1 | a"], ParserConfig(), ReaderConfig()))
