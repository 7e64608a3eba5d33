"""Times topic models beside tomotopy, Vowpal Wabbit, gensim and scikit-learn, and prints Markdown tables.

python benchmarks/topics.py DATA WORK JOB [--corpora ...] [--topics ...]

DATA holds the real data sets. WORK caches the corpora and the peers' results; empty it to time them again.
"""

import argparse
import itertools
import statistics
import time
from pathlib import Path

import numpy as np
import topics_peers as peers

from leveret import TopicModel
from leveret.parallel.executor import ThreadExecutor
from leveret.topics import evaluation
from leveret.topics.kernels.documents import Documents
from leveret.topics.kernels.topic_word import TopicWordMatrix, allocate_rows

THREAD_COUNT = 2
MAX_PASSES = 60
PEER_PASSES = 2


class BenchmarkCase:
    """A corpus and a number of topics, with one evaluator for all programs."""

    def __init__(self, data_directory, cache_directory, name, topic_count):
        self.cache_directory, self.name, self.topic_count = cache_directory, name, topic_count
        self.train, held_out = peers.load_corpus(data_directory, name, cache_directory)
        self._completion = evaluation.DocumentCompletion(_to_documents(held_out))

    def run_peer(self, program, **options):
        return peers.run_cached(
            program, self.name, self.train, self.topic_count, self.cache_directory, **options
        )

    def fit(self, run_count=1, thread_count=THREAD_COUNT, **options):
        """Return the median seconds of a whole `fit`, and its topic-word matrix."""
        model = TopicModel(
            self.topic_count, peers.DOC_TOPIC_PRIOR, peers.TOPIC_WORD_PRIOR, n_jobs=thread_count, **options
        )
        return _measure_median_seconds(run_count, model.fit, self.train), model.components_

    def train_to_target(self, target, **options):
        """Return the minimum number of passes that reach `target`, with their seconds and perplexity."""
        for passes in range(1, MAX_PASSES + 1):
            final_perplexity = self.compute_perplexity(self.fit(max_iter=passes, holdout=0, **options)[1])
            if final_perplexity <= target:
                return passes, self.fit(3, max_iter=passes, holdout=0, **options)[0], final_perplexity
        return passes, np.inf, final_perplexity

    def compute_perplexity(self, weights):
        return self._completion.compute_perplexity(self._to_matrix(weights), ThreadExecutor(THREAD_COUNT))

    def compute_coherence(self, weights):
        top_words = evaluation.find_top_words(self._to_matrix(weights), evaluation.COHERENCE_WORD_COUNT)
        return evaluation.compute_coherences(top_words, _to_documents(self.train)).mean()

    def _to_matrix(self, weights):
        padded = allocate_rows(weights.shape[1], self.topic_count)
        padded[:, : self.topic_count] = weights.T
        return TopicWordMatrix(padded, np.full(self.topic_count, peers.DOC_TOPIC_PRIOR)).normalize_topics()


def _to_documents(counts):
    return Documents(counts.indptr, counts.indices, counts.data, counts.shape[1])


def _measure_median_seconds(run_count, function, *args):
    seconds = []
    for _ in range(run_count):
        start_time = time.perf_counter()
        function(*args)
        seconds.append(time.perf_counter() - start_time)
    return statistics.median(seconds)


def benchmark_default(case):
    peer_seconds, peer_topics = case.run_peer(peers.train_tomotopy, thread_count=THREAD_COUNT)
    target = case.compute_perplexity(peer_topics)
    passes, seconds, _ = case.train_to_target(target)
    default_seconds, components = case.fit()
    return peer_seconds / seconds, {
        "tomotopy, s": f"{peer_seconds:.1f}",
        "Leveret, s (passes)": f"{seconds:.2f} ({passes})",
        "Defaults, s": f"{default_seconds:.2f}",
        "Perplexity": f"{case.compute_perplexity(components):.0f} / {target:.0f}",
        "Coherence": f"{case.compute_coherence(components):.3f} / {case.compute_coherence(peer_topics):.3f}",
    }


def benchmark_gibbs(case):
    peer_seconds, peer_topics = case.run_peer(peers.train_tomotopy, thread_count=THREAD_COUNT)
    seconds, components = case.fit(method="gibbs", max_iter=peers.SWEEPS, holdout=0)
    million_tokens = case.train.sum() * peers.SWEEPS / 1e6
    return peer_seconds / seconds, {
        "tomotopy, M tokens/s": f"{million_tokens / peer_seconds:.1f}",
        "Leveret, M tokens/s": f"{million_tokens / seconds:.1f}",
        "Perplexity": f"{case.compute_perplexity(components):.0f} / {case.compute_perplexity(peer_topics):.0f}",
    }


def benchmark_variational(case):
    """Each peer makes two passes. Leveret makes as many as it needs for that peer's perplexity."""
    cells, ratios = {}, []
    for program in (peers.train_vw, peers.train_gensim, peers.train_scikit_learn):
        peer_seconds, peer_topics = case.run_peer(program, passes=PEER_PASSES)
        target = case.compute_perplexity(peer_topics)
        _, seconds, final_perplexity = case.train_to_target(
            target, method="variational", minibatch=peers.MINIBATCH
        )
        cells[f"{peers.get_peer_name(program)}, s"] = f"{seconds:.2f} / {peer_seconds:.1f}"
        cells[f"{peers.get_peer_name(program)}, perplexity"] = f"{final_perplexity:.0f} / {target:.0f}"
        ratios.append(peer_seconds / seconds)
    return min(ratios), cells


def benchmark_drop_in(case):
    """Times whole processes with the same flags."""
    peer_seconds, peer_topics = case.run_peer(peers.train_vw, passes=PEER_PASSES)
    seconds, components = peers.train_vw(case.train, case.topic_count, PEER_PASSES, ("leveret", "vw"))
    return peer_seconds / seconds, {
        "Seconds": f"{seconds:.2f} / {peer_seconds:.1f}",
        "Perplexity": f"{case.compute_perplexity(components):.0f} / {case.compute_perplexity(peer_topics):.0f}",
    }


def benchmark_threads(case):
    cells, ratios = {}, []
    for method, passes in (("em", 10), ("gibbs", 20), ("variational", 4)):
        one_thread, two_threads = (
            case.fit(3, count, method=method, max_iter=passes, holdout=0)[0] for count in (1, 2)
        )
        cells[method] = f"{one_thread:.2f} / {two_threads:.2f} = {one_thread / two_threads:.2f}"
        ratios.append(one_thread / two_threads)
    return min(ratios), cells


def main():
    jobs = {
        "default": benchmark_default,
        "gibbs": benchmark_gibbs,
        "variational": benchmark_variational,
        "drop_in": benchmark_drop_in,
        "threads": benchmark_threads,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--corpora", nargs="+", default=peers.CORPORA)
    parser.add_argument("--topics", nargs="+", type=int, default=[20, 100, 512])
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    ratios = []
    for name, topics in itertools.product(arguments.corpora, arguments.topics):
        ratio, cells = jobs[arguments.job](BenchmarkCase(arguments.data, arguments.work, name, topics))
        if not ratios:
            print("| Corpus | Topics | Ratio |", " | ".join(cells), "|\n|" + "---|" * (3 + len(cells)))
        print(f"| {name} | {topics} | {ratio:.1f}× |", " | ".join(cells.values()), "|", flush=True)
        ratios.append(ratio)
    print(f"\nGeometric mean {np.prod(ratios) ** (1 / len(ratios)):.1f}×, minimum {min(ratios):.1f}×")


if __name__ == "__main__":
    main()
