import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import leveret
from leveret import DataError, ModelError, SettingsError, TopicModel
from leveret.io.model_file import write_model
from tests.topics.synthetic import METHODS, compute_topic_distance, generate_corpus

TEXTS = (Path(__file__).parents[2] / "examples/articles.txt").read_text().splitlines()
COUNTS, TRUE_TOPICS = generate_corpus(1500)


@pytest.fixture(scope="module")
def model():
    return TopicModel(4).fit(TEXTS)


@parametrize_with_checks([TopicModel(3, max_iter=2), TopicModel(3, method="variational", max_iter=2)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "convert",
    [iter, tuple, np.array, pd.Series, pl.Series, pa.array, pd.DataFrame, pl.DataFrame],
    ids=lambda convert: f"{convert.__module__}.{convert.__name__}",
)
def test_accepts_any_container_of_strings(convert, model):
    assert (TopicModel(4).fit_transform(convert(TEXTS)) == model.transform(TEXTS)).all()


def test_token_lists_are_not_tokenized_again():
    model = TopicModel(2).fit([["New York", "x", "the"], [], ["1999", "x"]])
    assert model.words_ == ["New York", "x", "1999"]


@pytest.mark.parametrize(
    "convert", [sparse.csc_matrix, sparse.coo_array, np.asfortranarray, np.ndarray.tolist]
)
def test_accepts_any_matrix_type(convert):
    counts = COUNTS[:100].toarray()
    counts.flags.writeable = False
    assert (TopicModel(3).fit(convert(counts)).components_ == TopicModel(3).fit(counts).components_).all()


def test_transform_is_independent_of_batch_and_thread(model):
    expected = model.transform(TEXTS)
    with ThreadPoolExecutor(4) as pool:
        assert (np.concatenate(list(pool.map(model.transform, [[text] for text in TEXTS]))) == expected).all()
    assert model.transform([]).shape == (0, 4)


def test_unknown_words_are_skipped_and_counted(model):
    proportions = model.transform(["rain zebra zebra", "rain", "zebra", None, np.nan])
    assert (proportions[0] == proportions[1]).all() and (proportions[2:] == 0.25).all()
    assert model.count_unknown(["rain zebra zebra", "rain"]).tolist() == [2, 0]


@pytest.mark.parametrize("method", METHODS)
def test_partial_fit_finds_the_topics_of_a_stream(method):
    model = TopicModel(5, method=method)
    for first in range(0, 1500, 100):
        model.partial_fit(COUNTS[first : first + 100])
    assert compute_topic_distance(model.components_, TRUE_TOPICS) < 0.1


@pytest.mark.parametrize("method", METHODS)
def test_partial_fit_learns_new_words(method):
    model = TopicModel(4, method=method).fit(TEXTS)
    old_words = list(model.words_)
    model.partial_fit(["rain storm wind drizzle"] * 20).partial_fit([""])
    assert model.words_ == [*old_words, "drizzle"]
    assert model.transform(["drizzle"]).argmax() == model.transform(["rain"]).argmax()


def test_saved_and_pickled_models_transform_identically(model, tmp_path):
    model.save(tmp_path / "model")
    for restored in (leveret.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert (
            restored.transform(TEXTS) == model.transform(TEXTS)
        ).all() and restored.top_words() == model.top_words()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("data", [TEXTS, COUNTS[:200]], ids=["texts", "counts"])
def test_load_returns_equivalent_estimator(method, data, tmp_path):
    original = TopicModel(3, 0.2, method=method, max_iter=12, random_state=7, holdout=0.2).fit(data)
    original.save(tmp_path / "model")
    loaded = TopicModel.load(tmp_path / "model")
    assert type(loaded) is TopicModel and type(leveret.load(tmp_path / "model")) is type(original.model_)
    assert loaded.get_params() == original.get_params() and vars(loaded).keys() == vars(original).keys()
    assert (loaded.n_iter_, loaded.perplexity_, loaded.coherence_) == (
        12,
        original.perplexity_,
        original.coherence_,
    )
    assert (loaded.transform(data) == original.transform(data)).all()
    assert (loaded.partial_fit(data).components_ == original.partial_fit(data).components_).all()


def test_load_rejects_other_model_kinds(tmp_path):
    write_model(tmp_path / "model", "lasso", {}, [])
    with pytest.raises(ModelError, match="expected a topic model"):
        TopicModel.load(tmp_path / "model")


def test_pipeline_and_grid_search():
    pipeline = make_pipeline(CountVectorizer(stop_words="english"), TopicModel())
    best = GridSearchCV(pipeline, {"topicmodel__n_components": [1, 2, 4]}, cv=2).fit(TEXTS).best_estimator_
    top = best[1].top_words(3, best[0].get_feature_names_out())
    assert len(top) == 4 and any("rain" in words for words in top)


def test_data_frame_columns_name_the_words():
    model = TopicModel(1).fit(pd.DataFrame({"cat": [1, 0], "dog": [2, 3]}))
    assert model.top_words() == [["dog", "cat"]]


@pytest.mark.parametrize(
    "data, message",
    [
        ("one text", "got one str"),
        (Path("corpus.csv"), "got one .*Path"),
        ([], "no documents"),
        (["text", ["list"]], "some are lists"),
        ([b"bytes"], "type bytes"),
        ([[(0, 1), (1, 2)]], "not a string"),
        (pd.DataFrame({"a": ["x"], "b": ["y"]}), "one column"),
        (sparse.csr_array(([1], [7], [0, 1]), (1, 3)), "malformed"),
    ],
)
def test_invalid_documents_raise(data, message):
    with pytest.raises(DataError, match=message):
        TopicModel(2).fit(data)


@pytest.mark.parametrize(
    "parameters",
    [{"method": "nmf"}, {"n_components": 2.5}, {"n_jobs": 0}, {"stop_words": "french"}, {"max_words": 5}],
)
def test_invalid_parameters_raise(parameters):
    with pytest.raises(SettingsError):
        TopicModel(**parameters).fit(COUNTS)
