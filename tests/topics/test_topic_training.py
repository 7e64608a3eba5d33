import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import leveret
from leveret import ModelError, SettingsError, TopicModel
from leveret.io.model_file import write_model
from leveret.parallel.executor import ThreadExecutor
from leveret.topics import batches, corpus, gibbs
from leveret.topics.loop import run_passes
from leveret.topics.model import to_arrays, to_header
from leveret.topics.report import describe_topics
from leveret.topics.training import Checkpoints
from tests.topics.synthetic import (
    METHODS,
    compute_topic_distance,
    create_solver,
    generate_corpus,
    train_model,
)

FIXTURE = Path(__file__).parents[1] / "fixtures/models/topics.leveret"
COUNTS, TRUE_TOPICS = generate_corpus()
for_each_method = pytest.mark.parametrize("method", METHODS)


@pytest.fixture
def many_shards(monkeypatch):
    monkeypatch.setattr(batches, "_WORK_PER_SHARD", 2**11)
    monkeypatch.setattr(gibbs, "_CELLS_PER_SHARD", 2**9)
    monkeypatch.setattr(gibbs, "_ENTRIES_PER_BATCH", 2000)


class PicklingExecutor(ThreadExecutor):
    """Like a cluster, runs on pickled copies and out of order. Asserts that no argument is modified."""

    def __init__(self):
        super().__init__(1)
        self.functions = set()

    def map(self, function, shards, *shared):
        self.functions.add(function.__name__)
        results = []
        for shard in reversed(list(shards)):
            task = pickle.loads(pickle.dumps((function, shard, *shared)))
            before = pickle.dumps(task)
            results.append(pickle.loads(pickle.dumps(task[0](*task[1:]))))
            assert pickle.dumps(task) == before
        return reversed(results)

    def gather(self, function, shards, *shared, store=lambda shard, result: result):
        return list(map(store, shards, self.map(function, shards, *shared), strict=True))


@for_each_method
def test_training_recovers_true_topics_and_stops_early(method):
    solver = create_solver(COUNTS, topics=5, method=method)
    run_passes(solver)
    model = solver.build_model()
    assert compute_topic_distance(model.components_, TRUE_TOPICS) < 0.08
    assert model.stats.pass_count < solver.method.default_max_passes
    assert model.stats.perplexity == pytest.approx(min(solver.perplexities), 0.01)
    np.testing.assert_allclose((model.components_ - 0.01).sum(0), COUNTS.sum(0), 1e-3, 1e-3)
    assert (np.diff([topic["share"] for topic in describe_topics(model, 1)]) <= 0).all()


def test_most_seeds_recover_all_twenty_topics():
    counts, true_topics = generate_corpus(3000, 20, 2000, doc_topic_prior=0.05)
    models = (train_model(counts, topics=20, seed=seed) for seed in range(10))
    assert sum(compute_topic_distance(model.components_, true_topics) < 0.3 for model in models) >= 8


@for_each_method
def test_result_depends_on_seed_but_not_on_thread_count(method, many_shards):
    def train_components(thread_count, seed):
        model = train_model(
            COUNTS, thread_count, topics=9, method=method, passes=12, seed=seed, learn_priors=True
        )
        return model.components_

    assert (train_components(1, 3) == train_components(2, 3)).all() and (
        train_components(1, 3) == train_components(5, 3)
    ).all()
    assert (train_components(1, 3) != train_components(1, 4)).any()


@pytest.mark.parametrize(
    "method, functions",
    [
        ("em", {"infer_gammas", "compute_leave_one_out_counts"}),
        ("gibbs", {"sample_batch", "draw_topics"}),
        ("variational", {"infer_gammas", "compute_variational_counts"}),
    ],
)
def test_map_steps_are_pure_and_picklable(method, functions, many_shards):
    passes = 12 if method == "gibbs" else 3
    local, remote = (
        create_solver(COUNTS, topics=5, method=method, passes=passes, learn_priors=True) for _ in range(2)
    )
    executor = PicklingExecutor()
    remote.method.set_executor(executor)
    run_passes(local)
    run_passes(remote)
    assert (local.build_model().components_ == remote.build_model().components_).all()
    assert functions <= executor.functions


@for_each_method
def test_spilled_corpus_gives_same_topics(method, monkeypatch):
    monkeypatch.setattr(batches, "SHUFFLE_BUFFER_ENTRIES", 3000)
    in_memory = train_model(COUNTS, topics=5, method=method, passes=12)
    monkeypatch.setattr(corpus, "MEMORY_LIMIT_BYTES", 20_000)
    assert (
        train_model(COUNTS, topics=5, method=method, passes=12).components_ == in_memory.components_
    ).all()


def test_sorted_corpus_larger_than_shuffle_buffer_recovers_topics(monkeypatch):
    monkeypatch.setattr(batches, "SHUFFLE_BUFFER_ENTRIES", 1500)
    sorted_counts = COUNTS[np.argsort((COUNTS @ TRUE_TOPICS.T).argmax(1))]
    assert compute_topic_distance(train_model(sorted_counts, topics=5).components_, TRUE_TOPICS) < 0.08


@for_each_method
@pytest.mark.parametrize("learn_priors", [False, True])
def test_resume_matches_uninterrupted_run(method, learn_priors, tmp_path):
    def train_passes(passes, **checkpoints):
        settings = {"topics": 5, "method": method, "passes": passes, "learn_priors": learn_priors}
        return train_model(COUNTS, checkpoints=Checkpoints(**checkpoints), **settings)

    path, interval = str(tmp_path / "checkpoint"), 10 if method == "gibbs" else 1
    train_passes(3 * interval, checkpoint=path, checkpoint_seconds=0)
    assert leveret.load(path).stats.pass_count == 2 * interval
    assert (
        train_passes(5 * interval, checkpoint=path, resume=True).components_
        == train_passes(5 * interval).components_
    ).all()


def test_resume_after_early_stopping_runs_only_the_final_pass(tmp_path):
    path = str(tmp_path / "checkpoint")
    expected = train_model(COUNTS, topics=5, checkpoints=Checkpoints(path, 0))
    resumed = train_model(COUNTS, topics=5, checkpoints=Checkpoints(path, resume=True))
    assert resumed.stats == expected.stats and (resumed.components_ == expected.components_).all()


def test_checkpoint_of_another_run_raises(tmp_path):
    path = str(tmp_path / "checkpoint")
    model = train_model(COUNTS, topics=5, passes=3, checkpoints=Checkpoints(path, 0))
    for counts, seed, message in ((COUNTS[1:], 0, "differs in corpus"), (COUNTS, 1, "differs in seed")):
        with pytest.raises(SettingsError, match=message):
            train_model(counts, topics=5, seed=seed, checkpoints=Checkpoints(path, resume=True))
    model.save(path)
    with pytest.raises(SettingsError, match="finished model"):
        train_model(COUNTS, topics=5, checkpoints=Checkpoints(path, resume=True))


@for_each_method
@pytest.mark.parametrize("prior", [0.05, 0.5])
def test_learned_priors_approach_true_priors(method, prior):
    counts, _ = generate_corpus(1000, doc_topic_prior=prior)
    model = train_model(counts, topics=5, method=method, learn_priors=True, doc_topic_prior=0.15)
    assert model.doc_topic_prior.mean() == pytest.approx(prior, rel=0.35)
    assert 0.025 < model.topic_word_prior < 0.15


@settings(max_examples=60)
@given(
    st.sampled_from(METHODS),
    st.tuples(st.integers(1, 40), st.integers(1, 12), st.integers(1, 20)),
    st.sampled_from([1e-6, 0.1, 1000]),
    st.sampled_from([1e-6, 0.1, 1000]),
    st.sampled_from([1, 1000]),
    st.booleans(),
)
def test_small_corpus_gives_finite_positive_model(method, shape, alpha, beta, scale, learn_priors):
    counts = scale * np.random.default_rng(shape).poisson(0.5, shape[:2])
    counts[0, 0] += 1
    model = TopicModel(
        shape[2], alpha, beta, method, 12 if method == "gibbs" else 3, learn_priors=learn_priors
    )
    proportions = model.fit_transform(sparse.csr_array(counts))
    assert np.isfinite(model.partial_fit(counts).components_).all() and (model.components_ > 0).all()
    np.testing.assert_allclose(proportions.sum(1), 1, 1e-5)


def test_saved_fixture_is_written_back_unchanged(tmp_path):
    leveret.load(FIXTURE).save(tmp_path / "model")
    assert (tmp_path / "model").read_bytes() == FIXTURE.read_bytes()


def test_saved_fixture_loads_and_predicts_the_same():
    model = leveret.load(FIXTURE)
    assert [words[0] for words in model.top_words()] == ["recipe", "rain", "bank", "goal"]
    np.testing.assert_allclose(
        model.transform(["Rain and wind stopped the match"]), [[0.029, 0.618, 0.029, 0.323]], atol=1e-3
    )


@pytest.mark.parametrize(
    "name, corrupt",
    [
        ("counts", lambda counts: counts[:, 1:]),
        ("counts", lambda counts: counts[1:]),
        ("counts", lambda counts: counts * np.nan),
        ("doc_topic_prior", lambda priors: -priors),
        ("doc_topic_prior", lambda priors: priors[1:]),
        ("word_offsets", lambda offsets: offsets * 9),
    ],
)
def test_inconsistent_model_file_raises(name, corrupt, tmp_path):
    model = train_model(["cat dog", "dog fish"], topics=2, passes=1)
    arrays = to_arrays(model)
    write_model(
        tmp_path / "model", "topics", to_header(model), (arrays | {name: corrupt(arrays[name])}).items()
    )
    with pytest.raises(ModelError):
        leveret.load(tmp_path / "model")


@for_each_method
def test_priors_are_learned_in_a_single_pass(method):
    model = train_model(COUNTS, topics=5, method=method, passes=1, learn_priors=True)
    assert len(set(model.doc_topic_prior.tolist())) == 5
    assert model.topic_word_prior != 0.01
    assert model.components_.min() >= np.float32(model.topic_word_prior)
