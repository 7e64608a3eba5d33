"""`Tagger`, the CoNLL reader and `leveret tagger`."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import leveret
from benchmarks.tagged_sets import load_tagged_splits
from leveret import DataError, SettingsError, Tagger
from leveret.errors import NotFittedError

ROOT = Path(__file__).parents[2]
TRAIN_PATH, TEST_PATH = ROOT / "examples/trips-train.conll", ROOT / "examples/trips-test.conll"
EXAMPLE_TOKENS = ["Any", "seats", "from", "San", "Remo", "to", "Bilbao", "tomorrow"]
EXPECTED_TAGS = ["O", "O", "O", "B-FROM", "I-FROM", "O", "B-TO", "B-DAY"]
SENTENCES = [
    [line.split() for line in block.splitlines()] for block in TRAIN_PATH.read_text().split("\n\n")[:-1]
]
WORDS = [[word for word, _ in rows] for rows in SENTENCES]
TAGS = [[tag for _, tag in rows] for rows in SENTENCES]


@pytest.fixture(scope="module")
def tagger():
    return Tagger().fit(TRAIN_PATH)


def get_state_bytes(tagger):
    return {name: array.tobytes() for name, array in tagger.learner.get_state()}


def test_unseen_words_are_tagged_from_context(tagger):
    assert tagger.tag(EXAMPLE_TOKENS) == EXPECTED_TAGS
    assert tagger.predict([[], EXAMPLE_TOKENS, []]) == [[], EXPECTED_TAGS, []]
    assert tagger.tag([]) == []
    assert tagger.evaluate(TEST_PATH)["span_f1"] > 0.98


def test_training_on_lists_matches_file(tagger):
    assert get_state_bytes(Tagger().fit(iter(WORDS), iter(TAGS))) == get_state_bytes(tagger)
    assert get_state_bytes(Tagger(seed=1).fit(WORDS, TAGS)) != get_state_bytes(tagger)


def format_conll_u(rows):
    lines = [
        "\t".join([str(number), word, "_", tag, *"______"]) for number, (word, tag) in enumerate(rows, 1)
    ]
    return "\n".join(["# sent_id = 1", "# a comment", "\t".join(["1-2", "both", *"________"]), *lines])


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + TRAIN_PATH.read_text().replace("\n", "\r\n"),
        TRAIN_PATH.read_text().replace(" ", "\t").replace("\n\n", "\n\t\n\n").rstrip(),
        "\n-DOCSTART- -X- O\n\n" + TRAIN_PATH.read_text().replace(" ", "   ").replace("\n", " \n"),
        "\n\n".join(
            "\n".join(f"{index} {word} {tag}" for index, (word, tag) in enumerate(rows)) for rows in SENTENCES
        ),
        "\n\n".join(map(format_conll_u, SENTENCES)),
    ],
    ids=["windows", "tabs", "aligned", "numbered", "conll-u"],
)
def test_conll_variants_give_same_model(content, tagger, write_file):
    assert get_state_bytes(Tagger().fit(write_file("data.txt.gz", content))) == get_state_bytes(tagger)


def test_extra_columns_are_features_unless_words_only(write_file):
    path = write_file("data", "x p A\nx q B\n\nx q B\nx q B\nx p A\n\n# q B\n\n" * 10)
    assert Tagger().fit(path).tag([("x", "q"), ("x", "p"), ("#", "q")]) == ["B", "A", "B"]
    words_only = Tagger(words_only=True).fit(path)
    assert words_only.tag([("x", "p")]) == words_only.tag([("x", "q")]) == words_only.tag(["x"])
    assert Tagger(tag_column=2).fit(path).tags == ["p", "q"]


def test_predicted_tags_keep_their_input_type():
    assert Tagger().fit([["a", "b"]] * 5, [[0, 7]] * 5).tag(["a", "b"]) == [0, 7]
    assert Tagger().fit([["a", "b"]] * 5, [["0", "1.50"]] * 5).tag(["a", "b"]) == ["0", "1.50"]


def test_partial_fit_accepts_new_tags_and_unlabeled_tokens():
    tagger = Tagger().partial_fit(WORDS, TAGS)
    tagger.tag(EXAMPLE_TOKENS)
    tagger.partial_fit([["via", "Graz"]] * 20, [[None, "B-VIA"]] * 20)
    assert tagger.tag(["via", "Graz"])[1] == "B-VIA"
    assert "None" not in tagger.tags


def test_save_and_pickle_preserve_predictions(tagger, tmp_path):
    tagger.save(tmp_path / "small", resumable=False)
    for restored in (leveret.load(tmp_path / "small"), pickle.loads(pickle.dumps(tagger))):
        assert restored.predict(TEST_PATH) == tagger.predict(TEST_PATH)
    assert leveret.load(ROOT / "tests/fixtures/models/tagger.leveret").tag(EXAMPLE_TOKENS) == EXPECTED_TAGS


def test_concurrent_tagging_matches_batch_prediction(tagger):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(tagger.tag, WORDS * 5)) == tagger.predict(WORDS * 5)


def test_commands_train_predict_and_evaluate(run_cli, write_file):
    assert run_cli("tagger -o m --passes 4", TRAIN_PATH).stderr.count("progressive accuracy") == 4
    assert json.loads(run_cli("evaluate m --json", TEST_PATH).stdout)["accuracy"] > 0.98
    expected = (
        "".join(f"{word}\t{tag}\n" for word, tag in zip(EXAMPLE_TOKENS, EXPECTED_TAGS, strict=True)) + "\n"
    )
    assert run_cli("predict m", write_file("words", "\n".join(EXAMPLE_TOKENS))).stdout == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a X\nb\n", "line 2: the line has 1 column; expected 2"),
        ("a X\n\nNew York X\n", "line 3: the line has 3 columns"),
        ("a,X\nb,Y\n", "line 1: the line has 1 column; expected a word and the tag"),
        ("1 |w a\n2 |w b\n", "Vowpal Wabbit text"),
        ("a X\n".encode("utf-16"), "UTF-16"),
        ("\n\n", "holds no sentences"),
        ("a X\n" * 100_001, "put a blank line"),
        ("a" * 200_000, "exceeds the limit"),
        ("a " * 40 + "X", "expected 1 to 32"),
    ],
    ids=range(9),
)
def test_invalid_file_is_rejected(content, message, run_cli, write_file):
    result = run_cli("tagger -o m", write_file("data", content))
    assert (result.status, Path("m").exists()) == (1, False)
    assert message in result.stderr


def test_invalid_sentence_can_be_skipped(run_cli, write_file):
    result = run_cli("tagger -o m --skip-bad-rows --quiet", write_file("data", "a X\n\nb Y\nc\n\nd Z\n"))
    assert "skipped 1 bad row; the first: data, line 4" in result.stderr
    assert leveret.load("m").tags == ["X", "Z"]


def test_invalid_arguments_are_rejected(tagger):
    for call, message in [
        (lambda: tagger.tag("Any seats"), "split text"),
        (lambda: tagger.predict(["Any", "seats"]), "split text"),
        (lambda: tagger.tag([("Any", "DT")]), "expects a word"),
        (lambda: Tagger().fit([["a", "b"]], [["X"]]), "2 tokens and 1 tags"),
        (lambda: Tagger().fit([["a"], ["b"]], [["X"]]), "tags end after 1"),
        (lambda: Tagger().fit([["a"]], [[None]]), "no token has a tag"),
        (lambda: Tagger(ngram="2"), "its own features"),
    ]:
        with pytest.raises((DataError, SettingsError), match=message):
            call()


def test_untrained_tagger_raises_not_fitted_error(tmp_path):
    tagger = Tagger()
    for call in (
        lambda: tagger.tag(["a"]),
        lambda: tagger.predict([["a"]]),
        lambda: tagger.evaluate([["a"]], [["X"]]),
        lambda: tagger.save(tmp_path / "model"),
        lambda: tagger.tags,
    ):
        with pytest.raises(NotFittedError, match="call fit first"):
            call()


def test_list_of_strings_is_read_as_files(tagger, write_file):
    middle = len(SENTENCES) // 2
    blocks = TRAIN_PATH.read_text().split("\n\n")
    paths = [
        write_file("first.tsv", "\n\n".join(blocks[:middle])),
        write_file("second.conll", "\n\n".join(blocks[middle:])),
    ]
    assert get_state_bytes(Tagger().fit(paths)) == get_state_bytes(tagger)
    assert tagger.predict(paths) == tagger.predict(WORDS)


def test_partial_fit_is_independent_of_call_boundaries():
    single_call, several_calls = (Tagger(passes=1, decay=0.5).fit(WORDS, TAGS) for _ in range(2))
    single_call.partial_fit(WORDS[:20], TAGS[:20])
    several_calls.partial_fit(WORDS[:10], TAGS[:10]).partial_fit([], []).partial_fit(
        WORDS[10:20], TAGS[10:20]
    )
    assert get_state_bytes(several_calls) == get_state_bytes(single_call)


def test_header_stores_constructor_options(tmp_path):
    Tagger(passes=2, words_only=True, bits=10).fit([["a"]], [[1]]).save(tmp_path / "model")
    header = leveret.load(tmp_path / "model").to_header()
    assert header["options"] == {"passes": 2, "words_only": True, "bits": 10}
    assert header["tokens"] == {"version": 1, "columns": 1, "numbered_tags": True}


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.sampled_from([*map(str.encode, [*"\n\n\t #1a|é\r", "1-2", "B-X", "2"]), b"\xff"]), max_size=40
    )
)
def test_arbitrary_file_trains_or_raises_data_error(write_file, fragments):
    path = write_file("data", b"".join(fragments))
    try:
        tagger = Tagger(passes=1, bits=10).fit(path)
        tags = tagger.predict(path)
    except DataError:
        return
    assert {tag for sentence in tags for tag in sentence} <= set(tagger.tags)


@pytest.mark.parametrize(
    ("path_pattern", "tags_path", "column_count", "metric", "min_score"),
    [
        ("twitter-pos/{}", "twitter-pos/classes.txt", 1, "accuracy", 0.875),
        ("conll2000/chunk-{}", "conll2000/chunk-classes.txt", 1, "span_f1", 0.90),
        ("conll2000/chunk-{}", "conll2000/chunk-classes.txt", 2, "span_f1", 0.93),
    ],
)
def test_default_options_reach_min_score(
    shared_data, path_pattern, tags_path, column_count, metric, min_score
):
    train, test = load_tagged_splits(shared_data, path_pattern, tags_path, column_count)
    assert Tagger().fit(*train).evaluate(*test)[metric] >= min_score


def test_token_ids_are_detected_after_single_token_sentence(write_file):
    body = "1 the D\n2 dog N\n3 runs V\n\n1 dog N\n2 runs V\n\n" * 30
    tagger = Tagger().fit(write_file("train.conll", "1 runs V\n\n" + body))
    assert tagger.tag(["the", "dog"]) == ["D", "N"]
    assert tagger.predict(write_file("new.conll", "1 runs\n\n1 the\n2 dog\n")) == [["V"], ["D", "N"]]


def test_commands_accept_files_with_different_suffixes(tagger, run_cli):
    tagger.save("m")
    Path("copy.tsv").write_bytes(Path(TEST_PATH).read_bytes())
    for command in ("predict m", "evaluate m"):
        assert run_cli(command, TEST_PATH, "copy.tsv").stdout == run_cli(command, TEST_PATH, TEST_PATH).stdout


def test_exported_tagger_is_smaller_with_same_predictions(tagger, run_cli):
    tagger.save("full")
    assert run_cli("export full -o small").status == 0
    assert Path("small").stat().st_size < 0.7 * Path("full").stat().st_size
    words = ["Any", "seats", "to", "Bilbao"]
    assert leveret.load("small").tag(words) == tagger.tag(words)
