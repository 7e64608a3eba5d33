"""Input over each documented limit is rejected with a message that states the limit."""

import pytest

from leveret import DataError, Model, SettingsError


def format_features(count):
    return " ".join(f"f{number}" for number in range(count))


def test_line_length_limit(write_file, run_cli):
    line = "1 | " + "feature " * (2**23 + 2**18)
    result = run_cli("vw", write_file("data.vw", f"1 | a\n{line}\n"))
    assert "data.vw, line 2: the example is longer than the limit of 67,108,864 bytes" in result.stderr
    for data in (line, [line]):
        with pytest.raises(DataError, match="67,108,864"):
            Model.from_vw_args().learn(data)


def test_multiline_example_length_limit(write_file, run_cli):
    write_file("data.vw", ("1:0 | " + "feature " * 2**10 + "\n") * (2**13 + 200))
    assert "67,108,864" in run_cli("vw --csoaa_ldf m data.vw").stderr


@pytest.mark.parametrize("line", ["vw --cubic aaa", "train -o model --cross a,a,a"])
def test_expanded_feature_count_limit(line, write_file, run_cli):
    result = run_cli(line, write_file("data.vw", f"1 |a {format_features(5000)}\n"))
    assert "line 1: the example expands to 20,845,840,001 features" in result.stderr
    assert "10,000,000" in result.stderr


def test_namespace_count_limit_applies_with_crosses(write_file, run_cli):
    write_file("data.vw", "".join(f"{number % 2} |n{number} a\n" for number in range(5000)))
    assert run_cli("train data.vw -o model").status == 0
    result = run_cli("train data.vw -o model --cross n1,*")
    assert result.status == 1
    assert "4,096" in result.stderr


def test_class_count_limit(write_file, run_cli):
    assert "100,000" in run_cli("vw --oaa 100001", write_file("data.vw", "1 | a\n")).stderr
    write_file("data.vw", "".join(f"class{number} | a\n" for number in range(100_001)))
    result = run_cli("train data.vw -o model")
    assert result.status == 1
    assert "100,000" in result.stderr


@pytest.mark.parametrize(
    ("options", "limit"),
    [
        ({"bits": 33}, "at most 32"),
        ({"cross": ",".join("abcdefghi")}, "2 to 8"),
        ({"ngram": "17"}, "16"),
        ({"ngram": "10", "skips": "50"}, "1,000"),
        ({"affix": "+8word"}, "1 to 7"),
    ],
)
def test_option_limits(options, limit):
    with pytest.raises(SettingsError, match=limit):
        Model(**options)
