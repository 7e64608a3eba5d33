"""The fast paths for CSV text and string columns agree with the general implementations."""

import csv
import io

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.utils import murmurhash3_32

from leveret.data import block_shuffle as mixing
from leveret.data import row_blocks
from leveret.data.tabular.arrow_columns import strings_from_buffers, to_numbers, to_string_column
from leveret.data.tabular.category_hashes import hash_integer_categories
from leveret.data.tabular.csv_fast_path import split_unquoted_csv


def iter_csv_rows(text):
    """Yield each row with the number of its first line."""
    reader, line = csv.reader(io.StringIO(text, newline="")), 0
    for row in reader:
        yield line + 1, row
        line = reader.line_num


@given(st.text('a,"\n', min_size=1, max_size=200), st.integers(1, 40), st.integers(1, 64))
def test_shuffled_blocks_preserve_rows_and_line_numbers(tmp_path_factory, text, block_bytes, read_bytes):
    path = tmp_path_factory.getbasetemp() / "blocks.csv"
    path.write_bytes(text.encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(row_blocks, "_READ_SIZE_BYTES", read_bytes)
        patch.setattr(mixing, "_BLOCK_BYTES", (block_bytes, block_bytes))
        patch.setattr(mixing, "_SCAN_RANGE_BYTES", 50)
        blocks = mixing.FileBlocks.scan(str(path), 2, separator=b",")
    is_closed = list(iter_csv_rows(text + "\nend\n"))[-1][1] == ["end"]
    assert (blocks is not None) == is_closed
    if is_closed:
        rng = np.random.default_rng(0)
        padded, size, line_numbers = blocks.read_blocks(rng.permutation(len(blocks)), rng)
        actual = [(line_numbers[line - 1], row) for line, row in iter_csv_rows(padded[:size].decode())]
        assert sorted(actual) == list(iter_csv_rows(text))


@given(
    st.lists(st.lists(st.text("ab é", max_size=20), min_size=2, max_size=2), min_size=1, max_size=80),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "", "", '"', ",", "\r", "\n"]),
)
def test_csv_fast_path_splits_only_unquoted_regular_rows(rows, terminator, irregular_prefix):
    text = (irregular_prefix + "".join(",".join(row) + terminator for row in rows)).encode()
    columns = split_unquoted_csv(text + bytes(64), len(text), ord(","), 2)
    assert (columns is not None) == (not irregular_prefix and all(map(any, rows)))
    if columns:
        assert [strings_from_buffers(*item).to_pylist() for item in columns] == list(
            map(list, zip(*rows, strict=True))
        )


@given(st.lists(st.none() | st.text("aAzZ@[`{01.- é", max_size=12), max_size=30))
def test_category_hashes_match_murmurhash_of_names(texts):
    column = to_string_column(
        pa.array([*texts * 30, *(item and item * 5 for item in texts), "padding!" * 7], pa.string())
    )
    assert column.hash_categories(7).tolist() == [
        murmurhash3_32(name, 7, True) for name in column.get_category_names()
    ]


@given(st.lists(st.none() | st.integers(-(2**53) + 1, 2**53 - 1) | st.integers(-300, 300), max_size=30))
def test_integer_columns_match_their_string_form(values):
    column = pa.array(values, pa.int64())
    assert (
        hash_integer_categories(to_numbers(column), 7).tolist()
        == to_string_column(column).hash_categories(7).tolist()
    )
    np.testing.assert_array_equal(to_numbers(column.cast(pa.string())), to_numbers(column))
