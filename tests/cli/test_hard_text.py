"""Input that established tools misread is either read correctly or rejected with its location and cause."""

import gzip
from pathlib import Path

import pytest

from leveret import DataError, Model

VALID_LINES = "1 | a\n2 | b\n"
TRAIN_COMMANDS = {"native": "train -o model --quiet", "drop-in": "vw -f model --quiet -d"}
parametrize_train_command = pytest.mark.parametrize(
    "train_command", TRAIN_COMMANDS.values(), ids=TRAIN_COMMANDS
)

BAD_LINES = {
    "1 | a:3kg b:2": "column 5: the feature 'a:3kg' has a value that only starts like a number",
    "1 | t:12:30:45 b": "column 5: the feature 't:12:30:45'",
    "1 | a:nan": "not finite",
    "1 | a:1e400": "not finite",
    "1 | a:1e39": "not finite",
    "1 | a:-inf": "not finite",
    "1 | a:": "no number",
    "1 |space:big a": "scale",
    "1,5 | a": "'1,5'",
    "yes | a": "'yes'",
    "nan | a": "'nan'",
    "inf | a": "'inf'",
    "1 -2 | a": "importance",
    "1 2 3 4 | a": "start a tag with '",
    "1 3:0.5 7:1": "svmlight",
    "1,0.5,red": "CSV",
    '{"label": 1}': "JSON",
}


def assert_failed(result, *messages):
    assert result.status != 0
    assert "Traceback" not in result.stderr
    assert [message for message in messages if message not in result.stderr] == [], result.stderr


@parametrize_train_command
@pytest.mark.parametrize("line", BAD_LINES)
def test_bad_line_is_rejected_and_existing_model_is_kept(line, train_command, write_file, run_cli):
    write_file("model", "the old model")
    result = run_cli(train_command, write_file("data.vw", f"{VALID_LINES}{line}\n{VALID_LINES}"))
    assert_failed(result, "data.vw, line 3", BAD_LINES[line])
    assert Path("model").read_text() == "the old model"
    assert sorted(path.name for path in Path().iterdir()) == ["data.vw", "model"]


@pytest.mark.parametrize("line", [line for line in BAD_LINES if "|" in line])
def test_bad_line_raises_data_error(line):
    model = Model.from_vw_args()
    with pytest.raises(DataError, match=BAD_LINES[line].rpartition(": ")[2]):
        model.learn(line)
    assert model.predict("| a") == 0


@pytest.mark.parametrize("line", BAD_LINES)
def test_skipped_bad_line_is_counted(line, write_file, run_cli):
    run_cli("vw -p clean -d", write_file("clean.vw", VALID_LINES * 2))
    result = run_cli(
        "vw --skip_bad_rows -p skipping -d", write_file("data.vw", f"{VALID_LINES}{line}\n{VALID_LINES}")
    )
    clean = Path("clean").read_text().splitlines()
    assert Path("skipping").read_text().splitlines() == [*clean[:2], "", *clean[2:]]
    assert "1 bad row" in result.stderr


@pytest.mark.parametrize(
    "text",
    ["1\t| a\n2\t|\tb\n", "1 | a\r\n2 | b\r\n", "\ufeff1 | a\n2 | b", "\n  1 | a  \n \n\n+2.0 |  b:1e0\n\n"],
)
def test_whitespace_and_line_endings_give_identical_model(text, write_file, run_cli):
    run_cli("vw -f clean -d", write_file("clean.vw", VALID_LINES))
    run_cli("vw -f other -d", write_file("other.vw", text))
    assert Path("other").read_bytes() == Path("clean").read_bytes()


@parametrize_train_command
def test_unlabeled_input_error_mentions_tags(train_command, write_file, run_cli):
    assert_failed(run_cli(train_command, write_file("data.vw", "1| a\n")), "data.vw", "tag")
    assert not Path("model").exists()


@parametrize_train_command
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf_16_is_detected(encoding, train_command, write_file, run_cli):
    assert_failed(
        run_cli(train_command, write_file("data.vw", VALID_LINES.encode(encoding))), "data.vw", "UTF-16"
    )


@parametrize_train_command
@pytest.mark.parametrize("corruption", ["truncated", "bit_flip"])
def test_corrupt_gzip_is_rejected(corruption, train_command, write_file, run_cli):
    compressed = gzip.compress("".join(f"{number % 7} | f{number}\n" for number in range(5000)).encode())
    middle = len(compressed) // 2
    rest = b"" if corruption == "truncated" else bytes([compressed[middle] ^ 1]) + compressed[middle + 1 :]
    Path("data.vw.gz").write_bytes(compressed[:middle] + rest)
    assert_failed(run_cli(train_command, "data.vw.gz"), "data.vw.gz")
    assert not Path("model").exists()


@parametrize_train_command
def test_inputs_without_examples_are_rejected(train_command, write_file, run_cli):
    Path("inputs").mkdir()
    assert_failed(run_cli(train_command, write_file("empty.vw", "")), "empty.vw", "no examples")
    assert_failed(run_cli(train_command, write_file("blank.vw", "\n \n")), "blank.vw", "no examples")
    assert_failed(run_cli(train_command, "inputs"), "inputs: is a directory")
    assert_failed(run_cli(train_command, "absent.vw"), "absent.vw: no such file")


@pytest.mark.parametrize("command_line", ["predict model data.vw", "vw -i model -t -d data.vw"])
def test_corrupt_model_is_rejected(command_line, write_file, run_cli):
    run_cli("vw -f model -d", write_file("data.vw", VALID_LINES))
    original = Path("model").read_bytes()
    for corrupt in (
        original[: len(original) // 2],
        original[:-20] + bytes([original[-20] ^ 1]) + original[-19:],
    ):
        write_file("model", corrupt)
        assert_failed(run_cli(command_line), "model: the model is damaged")


@parametrize_train_command
def test_save_tag_does_not_write_a_file(train_command, write_file, run_cli):
    write_file("note.txt", "mine")
    assert run_cli(train_command, write_file("data.vw", VALID_LINES + "1 'save_note.txt|\n")).status == 0
    assert Path("note.txt").read_text() == "mine"


@pytest.mark.parametrize(
    "line", ["train data.vw -o data.vw", "vw data.vw -p data.vw", "vw data.vw -f a -p a"]
)
def test_conflicting_output_path_is_rejected(line, write_file, run_cli):
    write_file("data.vw", VALID_LINES)
    assert_failed(run_cli(line), "is also")
    assert Path("data.vw").read_text() == VALID_LINES


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("flag", ["-p", "-r", "-f", "--readable_model", "--cache_file"])
def test_full_disk_is_reported(flag, write_file, run_cli):
    assert_failed(
        run_cli(f"vw -k {flag} /dev/full -d", write_file("data.vw", VALID_LINES)), "/dev/full: No space"
    )
