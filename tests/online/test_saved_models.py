"""Models saved by earlier releases, Leveret's and Vowpal Wabbit's, still open and give the same predictions.

Never regenerate these files: a change that cannot open them needs a new format version and a migration.
"""

import json
from pathlib import Path

import pytest

import leveret
from leveret.io.model_file import read_model

MODEL_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "models"
# For each file: how it was trained, some examples, and what the program that saved it predicted for them.
SAVED_MODELS = json.loads((MODEL_DIRECTORY / "online.json").read_text())


@pytest.mark.parametrize("name", SAVED_MODELS)
def test_predictions_are_unchanged(name):
    predictions = leveret.load(MODEL_DIRECTORY / name).predict(SAVED_MODELS[name]["examples"])
    for prediction, expected in zip(predictions, SAVED_MODELS[name]["predictions"], strict=True):
        actual = json.loads(json.dumps(prediction))
        assert actual == (expected if isinstance(expected, list | str) else pytest.approx(expected, rel=1e-4))


@pytest.mark.parametrize("name", [name for name in SAVED_MODELS if name.endswith(".leveret")])
def test_loading_and_saving_loses_nothing(name, tmp_path):
    leveret.load(MODEL_DIRECTORY / name).save(tmp_path / name)
    original, copy = read_model(MODEL_DIRECTORY / name), read_model(tmp_path / name)
    assert original.header["settings"].items() <= copy.header["settings"].items()
    assert copy.header.get("history") == original.header.get("history")
    for key, array in original.arrays.items():
        assert copy.arrays[key][tuple(map(slice, array.shape))].tobytes() == array.tobytes(), key


def test_header_has_every_setting():
    assert leveret.Settings().to_header() == vars(leveret.Settings())
