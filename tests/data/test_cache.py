import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from leveret.data import source
from leveret.data.config import ParserConfig, ReaderConfig

TEXT = "".join(f"{index % 5} 'row{index}|a f{index % 17}:0.5 |b g{index % 3}\n" for index in range(60))


def open_text_file(parser_config=None, **reader_options):
    files = source.resolve_source("data.vw", ReaderConfig(**reader_options))
    return source.open_dataset(files, None, parser_config or ParserConfig())


def read_arrays(dataset):
    return [
        {name: array.tobytes() for name, array in batch.get_arrays().items()}
        for batch in dataset.iter_batches()
    ]


def read_text_file(parser_config=None, **reader_options):
    with open_text_file(parser_config, **reader_options) as dataset:
        return read_arrays(dataset)


@pytest.mark.parametrize("compress", [False, True])
def test_valid_cache_is_read_instead_of_text(compress, write_file, monkeypatch):
    write_file("data.vw", TEXT)
    expected = read_text_file()
    assert read_text_file(cache="cache", compress_cache=compress) == expected
    monkeypatch.delattr(source, "read_text")
    assert read_text_file(cache="cache") == expected


def test_second_pass_reads_cache_without_recording(write_file, monkeypatch):
    write_file("data.vw", TEXT)
    with open_text_file(cache="cache") as dataset:
        assert dataset.make_repeatable() is dataset
        expected = read_arrays(dataset)
        monkeypatch.delattr(source, "read_text")
        assert read_arrays(dataset) == expected


def test_edit_with_same_size_and_mtime_invalidates_cache(write_file):
    write_file("data.vw", TEXT)
    original, status = read_text_file(cache="cache"), Path("data.vw").stat()
    while Path("data.vw").stat().st_ctime_ns == status.st_ctime_ns:  # the file system's clock is coarse
        write_file("data.vw", TEXT.replace("f1", "h1"))
        os.utime("data.vw", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert read_text_file(cache="cache") == read_text_file() != original


@pytest.mark.parametrize(
    "parser_config", [ParserConfig(hash_seed=1), ParserConfig(affixes=("+1a",)), ParserConfig(labels="class")]
)
def test_changed_parser_config_invalidates_cache(parser_config, write_file):
    write_file("data.vw", TEXT)
    original = read_text_file(cache="cache")
    assert read_text_file(parser_config, cache="cache") == read_text_file(parser_config) != original


@pytest.mark.parametrize("compress", [False, True])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    position=st.floats(0, 1), insertion=st.binary(max_size=9), removed_count=st.sampled_from([0, 1, 8, 10**6])
)
def test_corrupt_cache_is_rebuilt(compress, write_file, position, insertion, removed_count):
    write_file("data.vw", TEXT)
    expected = read_text_file(cache="cache", compress_cache=compress, refresh_cache=True)
    content = Path("cache").read_bytes()
    start = int(position * len(content))
    write_file("cache", content[:start] + insertion + content[start + removed_count :])
    assert read_text_file(cache="cache") == expected


def test_failed_run_leaves_no_cache_file(write_file, run_cli):
    assert run_cli("vw -c", write_file("data.vw", TEXT + "1 | a:3kg\n")).status == 1
    assert [path.name for path in Path().iterdir()] == ["data.vw"]


def test_cache_can_be_read_without_source_file(write_file, run_cli):
    run_cli("vw --cache_file cache -f from-text", write_file("data.vw", TEXT))
    Path("data.vw").unlink()
    assert run_cli("vw --cache_file cache --no_stdin -f from-cache").status == 0
    assert Path("from-cache").read_bytes() == Path("from-text").read_bytes()


def test_cache_does_not_overwrite_text_file(write_file, run_cli):
    write_file("other.vw", TEXT)
    assert run_cli("vw --cache_file other.vw", write_file("data.vw", TEXT)).status == 1
    assert Path("other.vw").read_text() == TEXT
