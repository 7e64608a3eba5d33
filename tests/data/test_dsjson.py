"""The DSJSON parser, compared with the dictionary reader and on corrupt input."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leveret import DataError, Policy
from leveret.data.batch import Batch
from leveret.data.config import ParserConfig
from leveret.data.dict_reader import DictReader
from leveret.data.text.dsjson import DsjsonParser
from leveret.data.text.parser import PADDING, TextParser

CONFIG = ParserConfig("actions", multiline=True)
LABEL = {"_label_cost": -1, "_label_probability": 0.5, "_labelIndex": 1}
VALID_LINE = json.dumps(
    {**LABEL, "c": {"a": "é\n", "_multi": [{"b": [1.5, 2]}, {"n": {"c": True}}], "d": None}}
)

names = st.text(st.characters(codec="utf-8"), min_size=1, max_size=12).filter(lambda name: name[0] != "_")
numbers = st.integers(-999, 999).map(lambda number: number / 8)
values = st.one_of(st.none(), st.booleans(), numbers, names)
namespaces = st.one_of(
    st.dictionaries(names, values, max_size=3), *(st.lists(item, max_size=3) for item in (numbers, names))
)
features = st.dictionaries(names, st.one_of(values, namespaces), max_size=4)


def parse_dsjson(text, config=CONFIG):
    encoded = (text if isinstance(text, bytes) else text.encode()) + b"\n"
    return DsjsonParser(config).parse(encoded + bytes(PADDING), len(encoded), True)


def get_sorted_features(batch):
    arrays = batch.get_arrays()
    return [
        sorted(
            (span["group"], arrays["hashes"][index], arrays["values"][index])
            for span in arrays["spans"][slice(*line["spans"])]
            for index in range(*span["features"])
        )
        for line in arrays["lines"]
    ]


@given(features, st.lists(features, min_size=1, max_size=3), st.booleans(), st.sampled_from([None, 0]))
def test_features_match_dict_reader(context, actions, is_ascii, indent):
    items = list(context.items())
    event = {
        "other": [context],
        "c": dict([*items[:1], ("_multi", actions), *items[1:]]),
        **LABEL,
        "_labelIndex": 0,
    }
    batch = parse_dsjson(json.dumps(event, ensure_ascii=is_ascii, indent=indent).replace("\n", " \t"))
    expected = Batch()
    for item in (context, *actions):
        DictReader(TextParser(CONFIG)).add_example(expected, item)
    assert not batch.bad_rows
    assert get_sorted_features(batch) == get_sorted_features(expected)


@given(
    st.integers(0, len(VALID_LINE)),
    st.integers(0, 5),
    st.one_of(st.binary(max_size=4), st.sampled_from([*map(str.encode, '"\\{[,:]}')])),
)
def test_corrupt_line_does_not_affect_adjacent_lines(start, length, inserted):
    valid = VALID_LINE.encode()
    corrupt = valid[:start] + inserted.replace(b"\n", b"") + valid[start + length :]
    batch = parse_dsjson(
        b"\n".join([valid, corrupt, valid]), ParserConfig("actions", multiline=True, keep_names=True)
    )
    assert len(Batch.from_arrays(batch.get_arrays())) == 3
    assert {line for line, _, _ in batch.bad_rows} <= {2}
    assert (
        get_sorted_features(batch)[:3]
        == get_sorted_features(batch)[-3:]
        == get_sorted_features(parse_dsjson(VALID_LINE))
    )


def test_truncated_line_is_rejected():
    assert all(parse_dsjson(VALID_LINE[:length]).bad_rows for length in range(1, len(VALID_LINE)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"_label_probability": 0}, "above 0 and at most 1"),
        ({"_labelIndex": 2}, "one of the actions"),
        ({"_labelIndex": -1}, "one of the actions"),
        ({"_label_cost": "low"}, "a finite number"),
        ({"_label_cost": 1e300}, "a finite number"),
        ({"pdrop": 2}, "pdrop"),
        ({"c": {"a": 1}}, "no actions"),
        ({"c": {"_multi": [{}], "_slots": []}}, "conditional bandit"),
        ({"c": {"_multi": json.loads("[" + '{"a":' * 200 + "1" + "}" * 200 + "]")}}, "limit of 100 levels"),
    ],
)
def test_invalid_decision_error_has_line_number(write_file, changes, message):
    write_file("log.dsjson", f"{VALID_LINE}\n\n{json.dumps(json.loads(VALID_LINE) | changes)}\n")
    with pytest.raises(DataError, match=f"log.dsjson, line 3.*{message}"):
        Policy(bits=4).learn("log.dsjson")


def test_training_on_log_matches_single_decision_updates(write_file):
    events = [
        {
            **LABEL,
            "_label_cost": index % 3,
            "_labelIndex": index % 2,
            "c": {"u": {"k": f"v{index % 5}"}, "_multi": [{"i": "a"}, {"i": "b"}]},
        }
        for index in range(40)
    ]
    skipped_events = [{**events[0], "_skipLearn": True}, {"c": events[0]["c"]}]
    write_file("log.dsjson.gz", "\ufeff" + "\r\n".join(map(json.dumps, events + skipped_events)))
    from_log, incremental = Policy(bits=10, explore="softmax"), Policy(bits=10, explore="softmax")
    from_log.learn("log.dsjson.gz")
    for event in events:
        actions = event["c"].pop("_multi")
        incremental.learn(
            event["c"],
            actions,
            action=actions[event["_labelIndex"]],
            probability=0.5,
            cost=event["_label_cost"],
        )
    assert from_log.predict("log.dsjson.gz") == incremental.predict("log.dsjson.gz")
    assert from_log.evaluate("log.dsjson.gz")["examples"] == 40
