"""Measures training on worker processes: quality, scaling, the cost of a round, and the rates of the cost model.

python benchmarks/clusters.py DATA WORK quality | objective | scaling WORKERS [UNITS PASSES] | round | topics
"""

import os
import pickle
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from inputs import generate_click_log, read_lines, repeat_to_size

import leveret
from leveret.online.training import averaging
from leveret.online.training.lbfgs import design_matrix
from leveret.parallel.config import ExecutorConfig
from leveret.parallel.dask_executor import DaskExecutor

LARGE_CLICK_LOG_BYTES = 1_435_000_000  # five million rows
CLICK_TEST_ROW_COUNT = 100_000
CLICK_OPTIONS = {"task": "binary", "classes": ["-1", "1"], "bits": 24}


class Problem(NamedTuple):
    title: str
    metric: str
    options: dict
    train_path: Path
    test_path: Path


def split_click_log(work_directory):
    train_path, test_path = work_directory / "clicks-train.vw", work_directory / "clicks-test.vw"
    if not test_path.exists():
        lines = generate_click_log(work_directory / "clicks.vw").read_bytes().splitlines(keepends=True)
        train_path.write_bytes(b"".join(lines[:-CLICK_TEST_ROW_COUNT]))
        test_path.write_bytes(b"".join(lines[-CLICK_TEST_ROW_COUNT:]))
    return train_path, test_path


def prepare_dataset(name, data_directory, work_directory):
    """Return the training and test paths. The first is uncompressed, so that it can be split into shards."""
    directory = data_directory / name
    train_path = repeat_to_size(directory / "train.vw.gz", work_directory / f"{name}-train.vw", 1)
    return train_path, directory / "test.vw.gz"


def create_problems(data_directory, work_directory):
    imdb_paths = prepare_dataset("imdb", data_directory, work_directory)
    mnist_paths = prepare_dataset("mnist", data_directory, work_directory)
    return [
        Problem("Click log", "auc", {}, *split_click_log(work_directory)),
        Problem("IMDB", "accuracy", {}, *imdb_paths),
        Problem("MNIST", "accuracy", {}, *mnist_paths),
        Problem("MNIST, 64 hidden units", "accuracy", {"hidden": 64}, *mnist_paths),
    ]


def compare_quality(data_directory, work_directory):
    for problem in create_problems(data_directory, work_directory):
        cells = []
        for shard_count in (None, 8):
            model = leveret.Model(**problem.options)
            report = model.learn(problem.train_path, passes=None, shards=shard_count)
            metrics = model.evaluate(problem.test_path)
            cells.append(f"{metrics[problem.metric]:.4f} | {metrics['log_loss']:.4f} | {len(report.passes)}")
        print(f"| {problem.title} | {problem.metric} | {' | '.join(cells)} |", flush=True)


def compare_objectives(data_directory, work_directory):
    for problem in create_problems(data_directory, work_directory):
        if "hidden" in problem.options:  # not convex, so the optimum is not unique
            continue
        local_report, remote_report = (
            leveret.Model(l2=1e-3, bits=22).learn(
                problem.train_path, lbfgs=True, passes=None, tolerance=1e-7, workers=worker_count
            )
            for worker_count in (None, 2)
        )
        local_objective = local_report.passes[-1].trained.loss
        remote_objective = remote_report.passes[-1].trained.loss
        print(
            f"| {problem.title} | {local_objective:.8f} | {remote_objective:.8f} "
            f"| {abs(remote_objective / local_objective - 1):.0e} | {len(remote_report.passes)} |",
            flush=True,
        )


def measure_scaling(data_directory, work_directory, worker_count, unit_count="1024", pass_count="60"):
    """The whole job is pinned to one core per worker, so that background threads cannot speed up a single worker."""
    train_path, _ = prepare_dataset("mnist", data_directory, work_directory)
    command = [sys.executable, "-m", "leveret", "train", train_path, "-o", work_directory / "scaling"]
    command += f"--hidden {unit_count} --lbfgs --l2 1e-4 --passes {pass_count} --quiet".split()
    command += ["--workers", worker_count]
    cores = sorted(os.sched_getaffinity(0))[: int(worker_count)]
    start_time = time.perf_counter()
    subprocess.run(command, check=True, preexec_fn=lambda: os.sched_setaffinity(0, cores))
    print(f"{worker_count} workers: {time.perf_counter() - start_time:.1f} s")


def install_worker_timers(dask_worker):
    """Accumulate the time that the worker spends on examples, as opposed to building and sending the model."""

    def add_timer(function):
        def call_with_timer(*arguments, **keywords):
            start_time = time.perf_counter()
            try:
                return function(*arguments, **keywords)
            finally:
                dask_worker.example_seconds += time.perf_counter() - start_time

        return call_with_timer

    dask_worker.example_seconds = 0
    averaging.register_all_labels = add_timer(averaging.register_all_labels)
    averaging.run_passes = add_timer(averaging.run_passes)
    design_matrix.accumulate_gradient = add_timer(design_matrix.accumulate_gradient)


def pop_example_seconds(dask_worker):
    seconds, dask_worker.example_seconds = dask_worker.example_seconds, 0
    return seconds


def count_buffer_bytes(value):
    """Return the total size of the arrays in `value`."""
    buffers = []
    pickle.dumps(value, 5, buffer_callback=buffers.append)
    return sum(buffer.raw().nbytes for buffer in buffers)


def measure_round_cost(data_directory, work_directory):
    path = generate_click_log(work_directory / "clicks-5m.vw", LARGE_CLICK_LOG_BYTES)
    start_time = time.perf_counter()
    row_count = leveret.Model(**CLICK_OPTIONS).learn(path).passes[0].example_count
    print(
        f"one learner, one pass from text over {row_count:,} rows: {time.perf_counter() - start_time:.2f} s"
    )
    original_map_reduce = DaskExecutor.map_reduce

    def map_reduce_with_timer(self, function, *arguments, **keywords):
        start_time = time.perf_counter()
        result = original_map_reduce(self, function, *arguments, **keywords)
        seconds = time.perf_counter() - start_time
        example_seconds = self._client.run(pop_example_seconds).values()
        print(
            f"{function.__name__:>17}: {seconds:.2f} s, of which {seconds - max(example_seconds):.2f} s overhead; "
            f"{sum(example_seconds):.2f} core-seconds on examples; sum of {count_buffer_bytes(result) / 1e6:.0f} MB",
            flush=True,
        )
        return result

    DaskExecutor.map_reduce = map_reduce_with_timer
    with ExecutorConfig(workers=2).open_executor() as executor:
        executor._client.run(install_worker_timers)
        leveret.Model(l2=0.0, **CLICK_OPTIONS).learn(
            path, lbfgs=True, online_passes=8, passes=4, client=executor._client, shards=2, shuffle=False
        )


def compare_topic_executors(data_directory, work_directory):
    documents = read_lines(data_directory / "nips/nips.txt.gz")
    with ExecutorConfig(workers=2).open_executor() as executor:
        for method, pass_count, copy_count in (("gibbs", 20, 4), ("em", 3, 1), ("variational", 3, 1)):
            models = []
            for thread_count, client in ((1, None), (2, None), (2, executor._client)):
                start_time = time.perf_counter()
                model = leveret.TopicModel(
                    96, method=method, max_iter=pass_count, n_jobs=thread_count, stop_words="english"
                )
                models.append(model.fit(documents * copy_count, client=client))
                executor_name = "2 workers" if client else f"{thread_count} threads"
                print(f"{method}, {executor_name}: {time.perf_counter() - start_time:.1f} s")
            print("equal:", (models[0].components_ == models[2].components_).all(), flush=True)


JOBS = {
    "quality": compare_quality,
    "objective": compare_objectives,
    "scaling": measure_scaling,
    "round": measure_round_cost,
    "topics": compare_topic_executors,
}


def main(data_directory, work_directory, job_name, *job_arguments):
    Path(work_directory).mkdir(exist_ok=True)
    JOBS[job_name](Path(data_directory), Path(work_directory), *job_arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
