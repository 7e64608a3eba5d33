import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from leveret.data.config import ParserConfig, ReaderConfig
from leveret.data.file_ranges import expand_paths, resolve_error_line
from leveret.data.schema import ColumnRoles, Targets
from leveret.data.source import (
    DaskCollection,
    Matrix,
    Records,
    Table,
    TextFiles,
    infer_source_schema,
    open_dataset,
    resolve_source,
)
from leveret.data.text.reader import read_text
from leveret.errors import DataError, SettingsError

FRAME = pd.DataFrame({"x": [1.5, 2.5, 4.0], "y": [0, 1, 0]})


def read_labels(source, schema=None):
    with open_dataset(source, schema, ParserConfig()) as dataset:
        return [label for batch in dataset.iter_batches() for label in batch.get_arrays()["lines"]["label"]]


@pytest.mark.parametrize(
    ("data", "expected_type"),
    [
        ("a.vw", TextFiles),
        ("-", TextFiles),
        (["a.vw", Path("b.vw")], TextFiles),
        (("a.csv", "b.parquet"), Table),
        (FRAME, Table),
        ([FRAME, FRAME], Table),
        (pd.DataFrame({"tocsr": [1], "to_delayed": [2]}), Table),
        (np.ones((2, 2)), Matrix),
        (sparse.dok_array((2, 2)), Matrix),
        ("1 | a", Records),
        (["1 3:0.5", "0 2:1"], Records),
        (["a.vw", "1 | a"], Records),
        ({"a": 1}, Records),
        ([], Records),
    ],
)
def test_resolve_source_classifies_data(data, expected_type):
    source = resolve_source(data)
    assert type(source) is expected_type
    assert resolve_source(source) is source


def test_resolve_source_recognizes_dask_collection():
    source = resolve_source(pytest.importorskip("dask.array").ones((4, 2)))
    assert isinstance(source, DaskCollection)
    with pytest.raises(DataError, match="Dask collection"):
        open_dataset(source, None, ParserConfig())


@pytest.mark.parametrize(
    ("data", "strings", "expected_paths"),
    [
        (["a|b.vw"], "auto", ()),
        (["a|b.vw"], "paths", ("a|b.vw",)),
        (["a.vw", "b.vw"], "records", ()),
        ("a.vw", "records", ("a.vw",)),
        ([Path("a.vw"), Path("b.vw")], "records", ("a.vw", "b.vw")),
    ],
)
def test_string_policy_selects_paths(data, strings, expected_paths):
    assert resolve_source(data, strings=strings).paths == expected_paths


def test_resolve_source_does_not_consume_iterator():
    assert read_labels(resolve_source(iter(["1 | a", "2 | b"]))) == [1, 2]


def test_glob_pattern_expands_in_sorted_order(write_file):
    write_file("part-2.vw", "2 | a\n")
    write_file("part-1.vw", "1 | a\n")
    assert read_labels(resolve_source("part-*.vw")) == [1, 2]
    assert resolve_source(write_file("part-[12].vw", "")).paths == ("part-[12].vw",)
    with pytest.raises(DataError, match=r"absent-\*.vw: no such file"):
        read_labels(resolve_source("absent-*.vw"))


def test_resolve_source_rejects_mixed_files_and_cache_without_files():
    with pytest.raises(SettingsError, match="cannot be mixed"):
        resolve_source(["a.csv", "b.vw"])
    with pytest.raises(SettingsError, match="requires file paths, got data of type DataFrame"):
        resolve_source(FRAME, ReaderConfig(cache="cache"))


def test_iterator_of_dicts_supports_schema_inference_and_reading():
    source = resolve_source(iter(FRAME.to_dict("records")))
    schema = infer_source_schema(source, ColumnRoles(label="y"))
    assert (schema.label, schema.get_names("number")) == ("y", ["x"])
    assert read_labels(source, schema) == [0, 1, 0]


def test_object_array_is_read_as_table():
    source = resolve_source(np.array([["a", 1.5], ["b", 2.5]], object), targets=Targets([3, 4]))
    schema = infer_source_schema(source, ColumnRoles())
    assert schema.names == ("0", "1")
    assert read_labels(source, schema) == [3, 4]


def test_targets_span_multiple_tables():
    source = resolve_source([FRAME, FRAME], targets=Targets(np.arange(6)))
    assert read_labels(source, infer_source_schema(source, ColumnRoles())) == list(range(6))


def test_open_dataset_rejects_source_that_does_not_match_schema():
    table_schema = infer_source_schema(resolve_source(FRAME), ColumnRoles(label="y"))
    matrix_schema = infer_source_schema(resolve_source(np.eye(3)), ColumnRoles())
    for data, schema, message in [
        (["1 | a"], table_schema, "needs a table with the columns 'x'"),
        (["1 | a"], matrix_schema, "needs one with 3 columns"),
        (FRAME, None, "did not learn from a table"),
    ]:
        with pytest.raises(DataError, match=message):
            open_dataset(resolve_source(data), schema, ParserConfig())


def test_error_in_file_range_resolves_to_line_in_file(write_file):
    files = expand_paths([write_file("data.vw", "1 | a\n" * 90 + "1 | a:3kg\n" + "1 | a\n" * 9)])
    last_range = files[0].split(200)[-1].align(multiline=False)
    with pytest.raises(DataError) as raised:
        list(read_text([last_range], ParserConfig(), ReaderConfig()))
    assert raised.value.byte_offset == last_range.start > 0
    error = resolve_error_line(raised.value, files)
    assert (error.source, error.line, error.byte_offset) == ("data.vw", 91, 0)


def test_reading_text_imports_no_table_library(write_file):
    code = f"""
import sys
from leveret.data.config import ParserConfig
from leveret.data.source import open_dataset, resolve_source
for data in ({write_file("data.vw", "1 | a")!r}, [({{"a": 1}}, 1)]):
    open_dataset(resolve_source(data), None, ParserConfig()).materialize()
print(sorted({{"dask", "pandas", "pyarrow", "scipy"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
