"""The keyword types match the option declarations."""

from typing import Literal, get_type_hints

import pytest

from leveret.data.config import ReaderConfig, ReaderOptions
from leveret.data.schema import ColumnRoles
from leveret.online import keywords
from leveret.online.model_selection.search import TuneConfig
from leveret.online.settings import Settings
from leveret.online.training.config import TRAIN_OPTION_CLASSES
from leveret.options import get_options
from leveret.parallel.config import ExecutorConfig


def get_keyword_type(option):
    if option.repeated:
        return keywords.OneOrMany
    value_type = Literal[option.choices] if option.choices else option.value_type
    return value_type | None if option.optional and value_type is not object else value_type


@pytest.mark.parametrize(
    ("keyword_class", "config_classes", "named_parameters"),
    [
        (ReaderOptions, [ReaderConfig], []),
        (keywords.SettingsOptions, [Settings], []),
        (keywords.ColumnOptions, [ColumnRoles], ["label"]),
        (keywords.ModelOptions, [Settings, ColumnRoles], []),
        (keywords.ExecutorOptions, [ExecutorConfig], []),
        (keywords.TrainOptions, TRAIN_OPTION_CLASSES, []),
        (keywords.LearnOptions, [*TRAIN_OPTION_CLASSES, ReaderConfig], []),
        (keywords.PredictOptions, [ExecutorConfig, ReaderConfig], []),
        (
            keywords.TuneOptions,
            [TuneConfig, Settings, ColumnRoles, *TRAIN_OPTION_CLASSES, ReaderConfig],
            ["label"],
        ),
    ],
)
def test_keywords_match_option_declarations(keyword_class, config_classes, named_parameters):
    expected = {
        option.name: get_keyword_type(option)
        for config_class in config_classes
        for option in get_options(config_class)
        if option.name not in named_parameters
    }
    assert get_type_hints(keyword_class) == expected
    assert not keyword_class.__required_keys__
