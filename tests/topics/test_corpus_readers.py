import json
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from leveret import DataError, SettingsError
from leveret.reporting.progress import Progress
from leveret.topics import count_readers, inputs, readers
from leveret.topics.corpus import Corpus
from leveret.topics.readers import CorpusReaderConfig, read_corpus
from leveret.topics.settings import WordLimits

TEXTS = ["Cat, dog; CAT!", "", "dog über", "über"]
BAGS = [{"cat": 2, "dog": 1}, {}, {"dog": 1, "über": 1}, {"über": 1}]
WORD_FILES = {
    "lines.txt": "\n".join(TEXTS),
    "windows.txt": "\ufeff" + "\r\n".join(TEXTS) + "\r\n",
    "lines.txt.gz": "\n".join(TEXTS) + "\n",
    "one-column.csv": 'text\n"Cat, dog;\nCAT!"\n""\ndog über\nüber\n',
    "lines.jsonl": "".join(json.dumps({"text": text or None}) + "\n" for text in TEXTS),
    "bags.vw": "1 'first|a cat |b dog cat\n|\n| dog über\n| über:1\n",
}
WORD_ID_FILES = {
    "uci": "4\n3\n5\n1 1 2\n1 2 1\n3 2 1\n3 3 1\n4 3 1\n",
    "ldac": "2 1:1 0:2\n0\n2 1:1 2:1\n1 2:1\n",
    "svmlight": "-1 1:2 2:1\n1\n1 2:1 3:1\n1 3:1\n",
    "mm": "%%MatrixMarket matrix coordinate integer general\n4 3 5\n1 1 2\n3 2 1\n1 2 1\n3 3 1\n4 3 1\n",
}


def read_bags(*paths, limits=None, **reader_options):
    corpus = Corpus(
        read_corpus(paths, CorpusReaderConfig(**reader_options)), limits or WordLimits(), Progress(quiet=True)
    )
    names = corpus.vocabulary.get_words() if corpus.vocabulary else []
    return [
        {names[word]: count for word, count in zip(document.words, document.counts, strict=True)}
        for chunk in corpus
        for document in chunk.documents.iter_slices(1)
    ]


@pytest.fixture(params=["default", "minimal"])
def chunk_size(request, monkeypatch):
    if request.param == "minimal":
        monkeypatch.setattr(inputs, "CHARACTERS_PER_CHUNK", 1)
        monkeypatch.setattr(inputs, "ENTRIES_PER_CHUNK", 1)
        monkeypatch.setattr(count_readers, "_LINES_PER_BLOCK", 1)


@pytest.mark.parametrize("name", WORD_FILES)
def test_formats_with_words_agree(name, write_file, chunk_size):
    assert read_bags(write_file(name, WORD_FILES[name]), name) == BAGS * 2


@pytest.mark.parametrize("format", WORD_ID_FILES)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_formats_with_word_ids_are_detected_and_agree(format, line_end, write_file, chunk_size):
    vocabulary = write_file("words", "cat\ndog\nüber\n".replace("\n", line_end))
    assert (
        read_bags(write_file("corpus", WORD_ID_FILES[format].replace("\n", line_end)), vocabulary=vocabulary)
        == BAGS
    )
    assert read_bags("corpus")[3] == {"2" if format == "ldac" else "3": 1}


def test_directory_is_read_in_order_without_hidden_files(write_file):
    Path("corpus/more").mkdir(parents=True)
    for name, text in zip(
        ("a", "b.txt", "more/a.txt.gz", "more/b", ".hidden"), [*TEXTS, "fish"], strict=True
    ):
        write_file(f"corpus/{name}", text.replace(" ", "\n"))
    assert read_bags("corpus") == BAGS


@pytest.mark.parametrize("name", ["table.csv", "table.tsv", "table.parquet", "table.jsonl"])
def test_text_column_is_explicit_or_detected(name, write_file):
    table = pd.DataFrame({"id": range(4), "Body": TEXTS, "long": [f"{text} and the of" for text in TEXTS]})
    writers = {
        "csv": lambda: table.to_csv(name, sep=";"),
        "tsv": lambda: table.to_csv(name, sep="\t"),
        "parquet": lambda: table.to_parquet(name),
        "jsonl": lambda: table.to_json(name, orient="records", lines=True),
    }
    writers[name.split(".")[1]]()
    assert read_bags(name, column="body") == read_bags(name) == BAGS
    with pytest.raises(DataError, match="no column 'text'; the columns are 'id', 'Body', 'long'"):
        read_bags(name, column="text")


@pytest.mark.parametrize(
    "name, content, reader_options, message",
    [
        ("a.txt", "cat\ncafé\n".encode("latin-1"), {}, r"a.txt\D+2\b.*UTF-8"),
        ("a.txt", "cat\n".encode("utf-16"), {}, "UTF-8"),
        ("a.csv", "title,body\none two three,four five six\n", {}, "`column`.*'title', 'body'"),
        ("a.jsonl", '{"n": 1}\n', {}, "not text"),
        ("a.vw", "| cat\n| cat:-1 dog\n", {}, r"a.vw\D+2\b.*count"),
        ("a", "2\n2\n2\n2 1 1\n1 1 1\n", {}, r"5\b.*out of order"),
        ("a", "2\n2\n2\n1 1 1\n2 3 1\n", {}, r"5\b.*word must be from 1 to 2"),
        ("a", "2\n2\n3\n1 1 1\n2 1 1\n", {}, "declares 3 entries but has 2"),
        ("a", "2\n99999999999\n1\n1 1 1\n", {}, "words; the limit is"),
        ("a", "99999999999\n2\n1\n1 1 1\n", {}, "documents; the limit is"),
        ("a", "1 0:1\n1 0:1 1:1\n", {}, r"2\b.*pairs"),
        ("a", "1 0:1\n1 5:1\n", {"vocabulary": "words"}, r"2\b.*out of range for the 2 words"),
        ("a", WORD_ID_FILES["uci"], {"vocabulary": "words"}, "3 words but `vocabulary` has 2"),
        ("a", WORD_ID_FILES["mm"].replace("4 3 1", "4 3 -1"), {}, "count"),
    ],
)
def test_invalid_input_raises_with_location(name, content, reader_options, message, write_file):
    write_file("words", "cat\ndog\n")
    with pytest.raises(DataError, match=message):
        read_bags(write_file(name, content), **reader_options)


def test_overlong_line_raises(write_file, monkeypatch):
    monkeypatch.setattr(readers, "MAX_DOCUMENT_CHARACTERS", 100)
    with pytest.raises(DataError, match="at most 100 characters"):
        read_bags(write_file("a.txt", "word " * 30))


def test_option_of_another_format_raises(write_file):
    with pytest.raises(SettingsError, match="`vocabulary` requires"):
        read_bags(write_file("a.txt", "cat"), vocabulary="a.txt")


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(
        [*WORD_ID_FILES.items(), ("vw", WORD_FILES["bags.vw"]), ("csv", WORD_FILES["one-column.csv"])]
    ),
    st.integers(0, 90),
    st.integers(0, 3),
    st.sampled_from(["", "\n", " ", "-", ":", "|", "9", "e99", "nan", "\0", '"', "²", ".5"]),
    st.booleans(),
)
def test_corrupt_file_is_read_or_raises_data_error(
    write_file, sample, index, deleted_count, inserted, has_vocabulary
):
    format, text = sample
    write_file("damaged", text[:index] + inserted + text[index + deleted_count :])
    vocabulary = write_file("words", "a\nb\nc\n") if has_vocabulary and format in WORD_ID_FILES else None
    try:
        bags = read_bags("damaged", format=format, vocabulary=vocabulary)
    except DataError as error:
        assert "damaged" in str(error)
    else:
        assert all(0 < count <= 1e9 for bag in bags for count in bag.values())


def test_tokenization_handles_any_script_and_drops_stop_words_and_numbers(write_file):
    text = "The ÉCOLE isn’t in 1999 x Москва, e\u0301cole 3d"
    assert read_bags(write_file("a.txt", text)) == [{"école": 2, "москва": 1, "3d": 1}]
    assert "the" in read_bags("a.txt", limits=WordLimits(stop_words=("École",)))[0]


@pytest.mark.parametrize(
    "limits, expected",
    [
        ({}, {"half": 20, "twice": 2}),
        ({"min_documents": 3}, {"half": 20}),
        ({"max_share": 1}, {"every1": 40, "half": 20, "twice": 2}),
        ({"max_share": 1, "max_words": 2}, {"every1": 40, "half": 20}),
    ],
)
def test_frequency_limits(limits, expected, write_file):
    lines = [
        f"every1 {'half' if index % 2 else ''} {'twice' if index < 2 else ''} "
        + " ".join(f"w{index}x{word}" for word in range(30))
        for index in range(40)
    ]
    assert (
        sum(
            map(Counter, read_bags(write_file("a.txt", "\n".join(lines)), limits=WordLimits(**limits))),
            Counter(),
        )
        == expected
    )


def test_real_corpora_have_their_published_sizes(shared_data):
    for path, vocabulary, sizes in (
        ("ap/ap.ldac.gz", "ap/vocab.txt.gz", (2246, 10_473, 435_838)),
        ("nips/docword.nips.txt.gz", "nips/vocab.nips.txt.gz", (1740, 15_428, 2_439_880)),
    ):
        reader_options = {"vocabulary": str(shared_data / vocabulary)}
        corpus = Corpus(
            read_corpus([str(shared_data / path)], CorpusReaderConfig(**reader_options)),
            WordLimits(),
            Progress(quiet=True),
        )
        assert (corpus.document_count, len(corpus.vocabulary), corpus.frequencies.sum()) == sizes
