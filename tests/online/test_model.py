"""`leveret.Model`: lines, dictionaries, files and threads."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import leveret
from leveret import DataError, Model, SettingsError
from leveret.errors import NotFittedError

LINES = [f"{number % 7 / 2} |a f{number % 7} x:{number % 3} |b g{number % 5}" for number in range(300)]
NAMES = st.text(st.characters(categories=("L", "N")), min_size=1, max_size=12)
FEATURES = st.dictionaries(
    NAMES, st.integers(-40, 40).map(lambda number: number / 8) | st.just("red"), max_size=5
)


def get_state_bytes(model):
    return {name: array.tobytes() for name, array in model.learner.get_state()}


def format_features(features):
    return " ".join(f"{name}:{value}" for name, value in features.items())


@given(
    st.lists(st.tuples(FEATURES, st.dictionaries(NAMES.map("n".__add__), FEATURES, max_size=3)), min_size=1)
)
def test_dictionary_matches_equivalent_text(examples):
    from_dicts, from_text = (Model.from_vw_args("-b 10 -q :: --ngram 2 --affix -2n") for _ in range(2))
    for label, (top_level, namespaces) in enumerate(examples):
        top_level = {name: value for name, value in top_level.items() if name not in namespaces}
        line = f"| {format_features(top_level)}" + "".join(
            f" |{name} {format_features(features)}" for name, features in namespaces.items()
        )
        assert from_dicts.learn({**top_level, **namespaces}, label, 2) == from_text.learn(f"{label} 2 {line}")
    assert get_state_bytes(from_dicts) == get_state_bytes(from_text)


def test_dictionary_supports_lists_booleans_and_missing_values():
    model = Model.from_vw_args()
    model.learn("3 | on |words two of of")
    example = {
        "on": True,
        "off": False,
        "absent": None,
        "unknown": float("nan"),
        "words": ["two", "of", "of"],
    }
    assert model.predict(example) == model.predict("| on |words two of of") > 0


@pytest.mark.parametrize(
    "features", [{"a": float("inf")}, {"a": object()}, {"a": {"b": {"c": 1}}}, {"a": 10**400}]
)
def test_invalid_dictionary_error_names_feature(features):
    with pytest.raises(DataError, match=r"the feature '[ab]'"):
        Model.from_vw_args().learn(features, 1)


@pytest.mark.parametrize(
    ("task", "label", "text"), [("multilabel", ["a", "c"], "a,c"), ("costs", {"a": 1, "b": 0.5}, "a:1 b:0.5")]
)
def test_multilabel_and_cost_labels_accept_python_values(task, label, text):
    from_dict, from_text = (Model(task=task, classes=("a", "b", "c"), bits=10) for _ in range(2))
    from_dict.learn({"x": 1}, label)
    from_text.learn(f"{text} | x")
    assert get_state_bytes(from_dict) == get_state_bytes(from_text)


def test_first_example_importance_is_applied():
    from_dict, from_text = Model(task="binary"), Model(task="binary")
    from_dict.learn({"x": 1}, 1, 5)
    from_text.learn("1 5 | x")
    assert get_state_bytes(from_dict) == get_state_bytes(from_text)
    with pytest.raises(DataError, match="importance"):
        Model().learn({"x": 1}, 1, -5)


def test_learn_returns_prediction_before_update():
    model = Model.from_vw_args()
    for line in LINES[:20]:
        assert model.predict(line) <= model.learn(line)  # the label may first extend the clipping range
    before = model.predict(LINES[3])
    assert model.learn(LINES[3]) == before != model.predict(LINES[3])


def test_new_class_is_added_during_training():
    model = Model(task="multiclass")
    for _ in range(30):
        for animal in ("cat", "dog", "owl", "eel", "ant"):
            model.learn({animal: 1}, animal)
    assert [model.predict({animal: 1}) for animal in model.classes] == ["cat", "dog", "owl", "eel", "ant"]


def test_iterators_files_and_gzip_files_give_same_model(write_file):
    text = "\n".join(LINES) + "\n"
    halves = [
        write_file("first.vw", "\n".join(LINES[:100])),
        write_file("second.vw.gz", "\n".join(LINES[100:])),
    ]
    states = []
    for data in (iter(LINES), text.splitlines(keepends=True), write_file("all.vw", text), halves):
        model = Model.from_vw_args()
        assert model.learn(data, passes=2).passes[1].example_count == 300
        states.append(get_state_bytes(model))
    assert states == states[:1] * 4


@pytest.mark.parametrize("shuffle", [False, True])
def test_model_is_independent_of_thread_count(write_file, shuffle):
    write_file(
        "data.vw",
        "".join(f"c{number // 9000} |a f{number % 997} {'pad ' * 20}\n" for number in range(50_000)),
    )
    states = []
    for threads in (1, 2, 5):
        model = Model(bits=12)
        model.learn("data.vw", threads=threads, passes=2, holdout=0.1, shuffle=shuffle)
        states.append(get_state_bytes(model))
    assert states == states[:1] * 3


def test_bad_line_in_later_batch_reports_line_number(write_file):
    write_file("data.vw", "1 | some features of a line\n\n" * 100_000 + "1 | a:3kg\n")
    with pytest.raises(DataError, match=r"data\.vw, line 200001, column 5"):
        Model.from_vw_args().learn("data.vw", threads=3)


def test_concurrent_predictions_match_sequential():
    model = Model.from_vw_args("-q ::")
    model.learn(LINES)
    expected = model.predict(LINES)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.predict, LINES * 5)) == expected * 5
        assert list(pool.map(model.predict, [LINES] * 8)) == [expected] * 8


@pytest.mark.parametrize("options", [{"bits": 30}, {"bits": 30, "hidden": 4}], ids=["linear", "network"])
def test_predict_and_pickle_while_table_and_classes_grow(options):
    def make_lines(start):
        return [f"c{number // 4000} | w{number} v{number} same" for number in range(start, start + 2000)]

    model, sequential = Model(task="multiclass", **options), Model(task="multiclass", **options)
    for start in range(0, 40_000, 2000):
        sequential.learn(make_lines(start))
    model.learn(make_lines(0))
    done = threading.Event()

    def predict_until_done():
        data = make_lines(10_000)
        while not done.is_set():
            assert {*model.predict(data), model.predict(data[0])} <= set(sequential.classes)

    with ThreadPoolExecutor(3) as pool:
        futures = [
            pool.submit(predict_until_done),
            pool.submit(predict_until_done),
            pool.submit(pickle.dumps, model),
        ]
        try:
            for start in range(2000, 40_000, 2000):
                model.learn(make_lines(start))
        finally:
            done.set()
        assert pickle.loads(futures[2].result()).classes
        assert [future.result() for future in futures[:2]] == [None, None]
    assert get_state_bytes(model) == get_state_bytes(sequential)


def test_concurrent_updates_lose_no_example():
    shared, sequential = Model.from_vw_args(), Model.from_vw_args()
    sequential.learn(["1 | a", "1 | a"] * 1000)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(shared.learn, ["1 | a", ["1 | a"]] * 1000))
    assert get_state_bytes(shared) == get_state_bytes(sequential)


def test_unfitted_model_pickles_and_rejects_predict():
    model = pickle.loads(pickle.dumps(Model(bits=10)))
    assert model.settings.bits == 10
    with pytest.raises(NotFittedError, match="call learn first"):
        model.predict("| a")


def test_file_size_depends_on_used_weights(tmp_path):
    model = Model(bits=26)
    model.learn(LINES)
    model.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 5000
    assert leveret.load(tmp_path / "model").predict(LINES) == model.predict(LINES)


def test_invalid_option_error_names_option():
    with pytest.raises(SettingsError, match="did you mean learning_rate"):
        Model(learnin_rate=1)
    with pytest.raises(SettingsError, match="--ksvm"):
        Model.from_vw_args("--ksvm")
    with pytest.raises(SettingsError, match="`bits=18`, which cannot change to `bits=20`"):
        Model.from_vw_args().replace(bits=20)


@given(st.lists(st.tuples(st.sampled_from(["1", "-1", "2.5"]), FEATURES), min_size=2), st.data())
def test_resume_at_any_example_matches_uninterrupted_run(examples, data):
    lines = [f"{label} | {format_features(features)}" for label, features in examples]
    split_index = data.draw(st.integers(1, len(lines) - 1))
    uninterrupted, interrupted = (Model.from_vw_args("-b 8 --l1 1e-3 --l2 1e-2") for _ in range(2))
    uninterrupted.learn(lines)
    interrupted.learn(lines[:split_index])
    resumed = pickle.loads(pickle.dumps(interrupted))
    resumed.learn(lines[split_index:])
    assert get_state_bytes(resumed) == get_state_bytes(uninterrupted)


@given(st.integers(-30, 30))
def test_predictions_are_invariant_to_feature_scale(exponent):
    def compute_predictions(scale):
        model = Model.from_vw_args("--adaptive --normalized --invariant")
        return [
            model.learn({"x": (number % 5 - 1) * scale, "y": number % 3}, number % 5) for number in range(50)
        ]

    assert compute_predictions(2.0**exponent) == pytest.approx(compute_predictions(1), rel=1e-4, abs=1e-5)


@given(st.floats(0.01, 1e6), st.floats(-100, 100))
def test_importance_weight_never_overshoots_label(importance, label):
    model = Model.from_vw_args("--min_prediction -1e9 --max_prediction 1e9")
    model.learn({"x": 3}, label, importance)
    assert min(0, label) - 1e-3 <= model.predict({"x": 3}) <= max(0, label) + 1e-3


@pytest.mark.parametrize(
    ("draw", "distribution"),
    [
        ("uniform", stats.uniform(-0.5, 1)),
        ("normal", stats.norm()),
        ("truncated-normal", stats.truncnorm(-2, 2)),
    ],
)
def test_initial_weights_follow_requested_distribution(draw, distribution):
    model = Model(task="regression", label_scale=1.0, random_weights=True, weight_draw=draw)
    weights = model.predict([f"| {slot}" for slot in range(20_000)])
    assert stats.kstest(weights, distribution.cdf).pvalue > 0.001
    assert abs(stats.pearsonr(weights[1:], weights[:-1]).statistic) < 0.03


def test_explicit_label_center_is_kept():
    model = Model(task="regression", label_center=5.0)
    model.learn(["1 | a", "9 | b", "11 | c"])
    assert model.settings.label_center == 5
    assert model.settings.label_scale == pytest.approx(((16 + 16 + 36) / 3) ** 0.5)
