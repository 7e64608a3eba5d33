"""Reading tables: every format and dialect gives the same rows, or an error that names the cause."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import leveret
from leveret import DataError, Model
from leveret.data.tabular import chunks
from leveret.data.tabular.reader import read_table

ADVERTS = Path(__file__).parents[2] / "examples" / "adverts.csv"
CLEAN = "size,city,y\n" + "".join(
    f"{n % 7}.5,{['Oslo', 'Rome', 'Lima'][n % 3]},{n % 7 + n % 3}.25\n" for n in range(60)
)


def train_model(data, label="y", **options):
    model = Model(label=label, **options)
    model.learn(data, passes=2)
    return model


def read_cells(path):
    return [list(row.values()) for rows in read_table(path) for row in rows.records.to_pylist()]


def test_all_table_sources_give_identical_models(write_file, run_cli):
    frame = pd.read_csv(ADVERTS, parse_dates=["shown"])
    frame.to_parquet("table.parquet")
    frame.to_csv("table.tsv.gz", sep="\t")
    frame.to_json("table.jsonl", orient="records", lines=True, date_format="iso")
    run_cli("train", ADVERTS, *["--label", "clicked", "-o", "expected"])
    for path in ("table.parquet", "table.tsv.gz", "table.jsonl"):
        run_cli(f"train {path} --label clicked -o model")
        assert Path("model").read_bytes() == Path("expected").read_bytes(), path
    for table in (frame, pl.from_pandas(frame), pa.table(frame), frame.astype({"device": "category"})):
        model = Model()
        model.learn(table, "clicked", passes=None)
        assert model.predict(table) == leveret.load("expected").predict(ADVERTS)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=|\n" + CLEAN.replace(",", "|"),
        CLEAN.replace(",", ", "),
        "Sales in May\n\n" + CLEAN,
        CLEAN.replace("\n", "\n\n") + ",,\n",
        CLEAN.upper(),
        CLEAN.replace("Oslo", '"Oslo"').replace("\n", ",\n"),
    ],
    ids=range(10),
)
def test_csv_variants_give_identical_predictions(text, write_file):
    expected = train_model(write_file("clean.csv", CLEAN)).predict("clean.csv")
    assert train_model(write_file("saved.csv", text)).predict("saved.csv") == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", CLEAN + "1,Oslo\n", "line 62: the row has 2 fields"),
        ("a.csv", CLEAN + "big,Oslo,1\n", "line 62: 'big' in the column 'size'"),
        ("a.csv", CLEAN + "1e99,Oslo,1\n", "line 62: '1e99'"),
        ("a.csv", CLEAN + '1,"Oslo,1\n', "line 62: .* closing quote"),
        ("a.csv", CLEAN.encode() + b"1,K\xf6ln,1\n", "line 62: this is not UTF-8"),
        ("a.csv", CLEAN.encode("utf-16"), "UTF-16"),
        ("a.csv", "size,city,y\n", "holds no rows"),
        ("a.csv", "", "holds no rows"),
        ("a.csv", "a,a,y\n1,2,3\n", "two columns are named 'a'"),
        ("a.csv", "a,b\n1,2\n", "no column 'y'; the columns are 'a', 'b'"),
        ("a.csv", "day,y\n01/02/2024,1\n03/04/2024,0\n", "`date_format='%d/%m/%Y'`"),
        ("a.csv", "price,y\n$1.50,1\n$2.75,0\n", "without units"),
        ("a.jsonl", '{"a": 1, "y": 1}\n{"a": 2,\n', "line 2: this is not valid JSON"),
        ("a.jsonl", '[{"a": 1, "y": 1}]\n', "line 1: this is not a JSON object"),
        ("a.parquet", CLEAN, "cannot be read as Parquet"),
        ("a.txt", CLEAN, "`format`"),
    ],
    ids=range(16),
)
def test_invalid_table_error_names_the_cause(name, content, message, write_file):
    with pytest.raises(leveret.LeveretError, match=message):
        train_model(write_file(name, content))


def test_row_over_size_limit_is_rejected(write_file, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 64)
    monkeypatch.setattr(chunks, "MAX_LINE_BYTES", 500)
    with pytest.raises(DataError, match="line 2: the row does not end"):
        read_cells(write_file("long.csv", 'a,b\n1,"' + "x\n" * 5000))


def test_units_row_is_reported_as_unlabeled(write_file, run_cli):
    write_file("units.csv", CLEAN.replace("\n", "\n-,,\n", 1))
    assert "1 of the rows had no label" in run_cli("train units.csv --label y -o model --quiet").stderr


def test_skipped_rows_keep_predictions_aligned(write_file, run_cli):
    run_cli("train", write_file("clean.csv", CLEAN), *["--label", "y", "-o", "model"])
    result = run_cli(
        "predict model --skip-bad-rows", write_file("bad.csv", "size,city\n1,Oslo\nbig,Oslo\n1\n1,Oslo\n")
    )
    first, *bad, last = result.stdout.splitlines()
    assert (bad, last) == (["", ""], first)
    assert "skipped 2 bad rows" in result.stderr


@given(
    st.lists(
        st.lists(st.text('ab ,;"\né', min_size=1).map("x{}".format), min_size=3, max_size=3),
        min_size=1,
        max_size=30,
    )
)
def test_cells_round_trip_across_chunk_boundaries(tmp_path_factory, rows):
    rows = [["1", "2", "3"]] * 40 + rows
    text = io.StringIO()
    csv.writer(text).writerows([["a", "b", "c"], *rows])
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    path.write_bytes(text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "CHUNK_BYTES", 50)
        assert read_cells(path) == rows


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@given(
    edits=st.lists(
        st.tuples(
            st.floats(0, 1), st.binary(max_size=3) | st.sampled_from([b'"', b"\n", b",", b"{", b"[", b"\r"])
        ),
        max_size=4,
    )
)
def test_corrupt_files_are_read_or_rejected(suffix, edits, tmp_path_factory):
    frame = pd.read_csv(io.StringIO(CLEAN)).head(12)
    lines = "\n".join(map(json.dumps, frame.to_dict("records")))
    content = bytearray(
        {"csv": CLEAN[:150].encode(), "jsonl": lines.encode(), "parquet": frame.to_parquet()}[suffix]
    )
    for fraction, text in edits:
        offset = int(fraction * len(content))
        content[offset : offset + 1] = text
    path = tmp_path_factory.getbasetemp() / f"damaged.{suffix}"
    path.write_bytes(content)
    try:
        predictions = train_model(path, bits=10, task="regression").predict(path)
    except leveret.LeveretError as error:
        assert str(path) in str(error)
    else:
        assert np.isfinite(predictions).all()


def test_json_lines_supports_nested_and_omitted_keys(write_file):
    rows = [
        {"user": {"age": n % 5}, "tags": ["a", "b"][: n % 3], "y": n % 5 + 0.5, **({"x": 1} if n % 2 else {})}
        for n in range(50)
    ]
    model = train_model(write_file("rows.jsonl", "\n".join(map(json.dumps, rows))))
    assert {column.name: column.kind for column in model.schema.columns} == {
        "user.age": "number",
        "tags": "text",
        "x": "number",
    }
    assert model.predict(write_file("one.jsonl", json.dumps(rows[0]))) == model.predict("rows.jsonl")[:1]


def test_saved_fixture_model_predictions_are_unchanged():
    directory = Path(__file__).parents[1] / "fixtures" / "models"
    model = leveret.load(directory / "table.leveret")
    assert model.predict(ADVERTS)[:5] == pytest.approx(
        json.loads((directory / "table.json").read_text()), rel=1e-5
    )
    assert model.explain().strongest(1)[0].rows


@pytest.mark.parametrize(
    "footer", ["Total,,258\n", ",Sum:,258\n,,,\n", "Average,,4.2\n", "204,,249\n", "204,All towns,249\n"]
)
def test_totals_row_is_rejected(write_file, run_cli, footer):
    table = write_file("totals.csv", "name," + CLEAN.replace("\n", "\nn,").removesuffix("n,") + "," + footer)
    for subcommand in ("train", "lasso"):
        assert "line 62: " in (error := run_cli(f"{subcommand} {table} --label y -o model").stderr)
        assert "row of totals" in error
    assert run_cli(f"train {table} --label y -o model --skip-bad-rows").status == 0


def test_coincidental_sum_is_not_a_totals_row(write_file):
    assert len(read_cells(write_file("table.csv", "x,y\n1,1\n2,0\n3,1\n6,2\n"))) == 4


def test_category_named_total_is_not_a_totals_row(write_file):
    assert len(read_cells(write_file("table.csv", "loss,y\n" + "partial,1\ntotal,9\n" * 3))) == 6


@pytest.mark.parametrize("template", ["{}-", "<{}"])
def test_formatted_numbers_are_rejected(write_file, template):
    cells = [template.format(n / 8) if n % 2 else n / 16 for n in range(60)]
    with pytest.raises(DataError, match=r"has numbers written as '(<.*|.*-)'"):
        train_model(
            write_file("table.csv", "x,y\n" + "".join(f"{cell},{n}\n" for n, cell in enumerate(cells)))
        )
