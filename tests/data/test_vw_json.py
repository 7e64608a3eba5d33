"""Vowpal Wabbit's JSON: predictions match the vowpalwabbit package, and errors give their line number."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leveret.data.batch import Batch
from leveret.data.config import ParserConfig
from leveret.data.text.dsjson import DsjsonParser
from leveret.data.text.parser import PADDING
from tests.online.vw.reference import assert_same_numbers, run_vw


def create_features(number):
    return {
        "age": number % 7 / 2,
        "user": {"city": f"city {number % 3}", "member": number % 2 == 0, "visits": number % 4},
        "_text": f"word{number % 5} and more",
        "vector": [0.5, number % 3, 0],
        "_ignored": {"a": [1, None]},
    }


def create_candidates(number, get_label):
    return {
        "user": {"id": str(number % 3)},
        "_multi": [{**get_label(item), **create_features(number + item)} for item in range(3)],
    }


EXAMPLES = {
    "-q uv": lambda number: {"_label": number % 5 / 2, "_tag": f"row{number}", **create_features(number)},
    "--chain_hash": lambda number: {**create_features(number), "_label": f"{number % 5} 2"},
    "-l 0.3": lambda number: {
        "_label": {"Label": number % 5, "Weight": 2, "Initial": 1},
        **create_features(number),
    },
    "--oaa 3": lambda number: {"_label": str(1 + number % 3), **create_features(number)},
    "--csoaa 3": lambda number: {"_label": f"1:{number % 3} 3:1.2", **create_features(number)},
    "--cb_explore_adf": lambda number: create_candidates(
        number, lambda item: {"_label": f"0:{number % 5 / 4}:0.4"} if item == number % 3 else {}
    ),
    "--cb_adf -q uv": lambda number: {
        **create_candidates(number, lambda _: {}),
        "_labelIndex": number % 3,
        "_label_Action": 1 + number % 3,
        "_label_cost": number % 5 / 4,
        "_label_probability": 0.4,
    },
}
BAD_LINES = {
    '{"_label": "yes", "a": 1}': "'yes' is not a finite number",
    '{"_label": {"Label": 1, "Weight": -1}}': "a Weight of zero or more",
    '{"_label": 1, "_multi": [{"a": 1}]}': "this task does not support",
    '{"_label_cost": 1, "a": 1}': "requires a bandit",
    '{"_label": 1, "a": 1': "truncated",
    "1 | a": "expected a JSON object",
}


@pytest.mark.parametrize("flags", EXAMPLES)
def test_predictions_match_vowpal_wabbit(flags, write_file, run_cli):
    write_file("data.json", "".join(json.dumps(EXAMPLES[flags](number)) + "\n" for number in range(100)))
    result = run_cli(f"vw --json -d data.json {flags} -p ours")
    assert result.status == 0, result.stderr
    run_vw(f"--json -d data.json {flags} -p theirs")
    assert_same_numbers(Path("ours").read_text(), Path("theirs").read_text())


def test_native_commands_read_vw_json(write_file, run_cli):
    write_file(
        "data.json", '{"_label": "cat", "purr": 1}\n{"_label": "dog", "bark": 1}\n{"_label": "owl"}\n' * 20
    )
    assert run_cli("train data.json --format vw-json -o model").status == 0
    assert run_cli("predict model data.json --format vw-json").stdout == "cat\ndog\nowl\n" * 20


@pytest.mark.parametrize("line", BAD_LINES)
def test_invalid_line_is_rejected(line, write_file, run_cli):
    result = run_cli("vw --json", write_file("data.json", f'{{"_label": 1}}\n{line}\n'))
    assert result.status == 1
    assert "data.json, line 2" in result.stderr
    assert BAD_LINES[line] in result.stderr


KEYS = st.sampled_from(
    ["_label", "Label", "Weight", "_multi", "_tag", "_text", "_label_cost", "_labelIndex", "a", ""]
)
LEAVES = st.sampled_from([None, True, 0, 1, -2.5, "", "1", "1 2", "0:1:0.5", "shared", "1,2", "\n\u00e9"])
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4)
)


@pytest.mark.parametrize("labels", ["number", "class", "classes", "costs", "actions"])
@settings(max_examples=100)
@given(st.lists(st.dictionaries(KEYS, VALUES), min_size=1, max_size=3), st.booleans())
def test_arbitrary_objects_give_valid_batch(labels, objects, multiline):
    text = "".join(json.dumps(item) + "\n" for item in objects).encode()
    parser = DsjsonParser(ParserConfig(labels, multiline, keep_names=True), is_log=False)
    batch = parser.parse(text + bytes(PADDING), len(text), True)
    assert len(Batch.from_arrays(batch.get_arrays())) == len(objects)
