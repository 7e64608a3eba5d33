"""Corpora and peer programs for the topic benchmarks. The peers are slow, so their results are cached."""

import gzip
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import sparse

CORPORA = ("nips", "ap", "20news", "imdb")
DOC_TOPIC_PRIOR, TOPIC_WORD_PRIOR = 0.1, 0.01
SWEEPS = 200
MINIBATCH = 256


def load_corpus(data_directory, name, cache_directory):
    """Return the training and held-out count matrices. Every tenth document is held out."""
    cache_path = cache_directory / f"{name}.npz"
    if not cache_path.exists():
        sparse.save_npz(cache_path, _read_counts(data_directory, name).astype(np.float32), compressed=False)
    counts = sparse.csr_array(sparse.load_npz(cache_path))
    is_held_out = np.arange(counts.shape[0]) % 10 == 9
    return counts[~is_held_out], counts[is_held_out]


def _read_counts(data_directory, name):
    from sklearn.datasets import load_svmlight_file
    from sklearn.feature_extraction.text import CountVectorizer

    if name == "nips":
        rows, columns, counts = np.loadtxt(
            data_directory / "nips/docword.nips.txt.gz", np.int32, skiprows=3
        ).T
        return sparse.csr_array((counts, (rows - 1, columns - 1)))
    if name == "ap":
        with gzip.open(data_directory / "ap/ap.ldac.gz") as lines, tempfile.TemporaryFile() as sorted_lines:
            for size, *pairs in map(bytes.split, lines):
                sorted_lines.write(
                    b" ".join([size, *sorted(pairs, key=lambda pair: int(pair.split(b":")[0]))]) + b"\n"
                )
            sorted_lines.seek(0)
            return load_svmlight_file(sorted_lines, zero_based=True)[0]
    with gzip.open(data_directory / name / "train.vw.gz", "rt") as lines:
        return CountVectorizer(token_pattern=r"\b[a-z]{3,}\b", stop_words="english", min_df=5).fit_transform(
            lines
        )


def run_cached(peer, name, train, topic_count, cache_directory, **options):
    """Return a peer's training time in seconds, and its topic-word matrix."""
    cache_path = cache_directory / (
        "-".join(map(str, [get_peer_name(peer), name, topic_count, *options.values()])) + ".npz"
    )
    if not cache_path.exists():
        seconds, weights = peer(train, topic_count, **options)
        np.savez(cache_path, seconds=seconds, weights=weights.astype(np.float32))
    result = np.load(cache_path)
    return float(result["seconds"]), result["weights"]


def get_peer_name(peer):
    return peer.__name__.removeprefix("train_")


def _iter_documents(counts):
    boundaries = counts.indptr[1:-1]
    return zip(
        np.split(counts.indices, boundaries), np.split(counts.data.astype(int), boundaries), strict=True
    )


def train_tomotopy(train, topic_count, thread_count):
    from tomotopy import LDAModel

    model = LDAModel(k=topic_count, alpha=DOC_TOPIC_PRIOR, eta=TOPIC_WORD_PRIOR, seed=1)
    model.optim_interval = 0
    names = np.array([str(word) for word in range(train.shape[1])], object)
    for words, counts in _iter_documents(train):
        model.add_doc(names[np.repeat(words, counts)].tolist())
    model.train(0, workers=thread_count)
    start_time = time.perf_counter()
    model.train(SWEEPS, workers=thread_count)
    seconds = time.perf_counter() - start_time
    weights = np.full((topic_count, train.shape[1]), TOPIC_WORD_PRIOR)
    word_ids = [int(word) for word in model.used_vocabs]
    weights[:, word_ids] = [model.get_topic_word_dist(topic, normalize=False) for topic in range(topic_count)]
    return seconds, weights


def train_scikit_learn(train, topic_count, passes):
    from sklearn.decomposition import LatentDirichletAllocation

    model = LatentDirichletAllocation(
        topic_count,
        doc_topic_prior=DOC_TOPIC_PRIOR,
        topic_word_prior=TOPIC_WORD_PRIOR,
        learning_method="online",
        batch_size=MINIBATCH,
        max_iter=passes,
        random_state=1,
    )
    start_time = time.perf_counter()
    model.fit(train)
    return time.perf_counter() - start_time, model.components_


def train_gensim(train, topic_count, passes):
    from gensim.models import LdaModel

    corpus = [
        list(zip(words.tolist(), counts.tolist(), strict=True)) for words, counts in _iter_documents(train)
    ]
    start_time = time.perf_counter()
    model = LdaModel(
        corpus,
        topic_count,
        {word: str(word) for word in range(train.shape[1])},
        chunksize=MINIBATCH,
        passes=passes,
        alpha=DOC_TOPIC_PRIOR,
        eta=TOPIC_WORD_PRIOR,
        eval_every=None,
        random_state=1,
    )
    return time.perf_counter() - start_time, model.state.get_lambda()


def format_vw_text(counts):
    return "".join(
        "| " + " ".join(map("{}:{}".format, *document, strict=True)) + "\n"
        for document in _iter_documents(counts)
    )


def train_vw(train, topic_count, passes, program=("vowpalwabbit",)):
    """The timed run does not write the readable model; a second, identical run does."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "train.vw").write_text(format_vw_text(train))
        flags = (
            f"-d train.vw --lda {topic_count} --lda_alpha {DOC_TOPIC_PRIOR} --lda_rho {TOPIC_WORD_PRIOR} "
            f"--lda_D {train.shape[0]} --minibatch {MINIBATCH} --power_t 0.5 --initial_t 1 "
            f"-b {train.shape[1].bit_length()} -k -c --passes {passes} --holdout_off --quiet"
        )
        command = [sys.executable, "-m", *program, *flags.split()]
        start_time = time.perf_counter()
        subprocess.run(command, cwd=directory, check=True)
        seconds = time.perf_counter() - start_time
        subprocess.run([*command, "--predict_only_model", "--readable_model", "m"], cwd=directory, check=True)
        rows = [line for line in Path(directory, "m").read_text().splitlines() if ":" not in line][2:]
        return seconds, np.loadtxt(rows)[: train.shape[1], 1:].T
