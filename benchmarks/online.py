"""Times `leveret vw` against Vowpal Wabbit, as whole processes with the same flags, and prints Markdown tables.

python benchmarks/online.py DATA WORK [--runs 3] [--only PATTERN] [--scale 1]

DATA holds the real datasets; WORK is a directory for about 3 GB of generated inputs and outputs.
"""

import os
import re
import statistics
import subprocess
import sys
import time
from typing import NamedTuple

from arguments import parse_arguments
from inputs import (
    compress_file,
    concatenate_copies,
    convert_svmlight_to_vw,
    generate_click_log,
    read_lines,
    repeat_to_size,
)

PROGRAMS = {"vw": ["-m", "vowpalwabbit"], "leveret": ["-m", "leveret", "vw"]}
TABLE_HEADER = (
    "| Job | VW | Leveret | Ratio | VW's loss | Leveret's | VW's memory | Leveret's |\n|---|" + "--:|" * 7
)
LOGISTIC = "--loss_function logistic"


class Job(NamedTuple):
    title: str
    input_name: str
    flags: str  # {name} is replaced by the program's name
    setup_flags: str = ""  # of an untimed run that comes first


LEARNER_JOBS = [
    Job("Sparse numeric rows", "numeric", LOGISTIC),
    Job("Words, `--ngram 2`", "words", f"{LOGISTIC} --ngram 2 -b 24"),
    Job("Click log, `-b 24`", "clicks", f"{LOGISTIC} -b 24"),
    Job("Click log, `-q cc`", "clicks", f"{LOGISTIC} -b 24 -q cc"),
    Job(
        "Five cached passes",
        "clicks",
        f"{LOGISTIC} -b 24 --passes 5 --holdout_off -k --cache_file {{name}}.cache",
    ),
    Job("Gzip input", "gzip", f"{LOGISTIC} -b 24"),
    Job(
        "`-t -p`",
        "clicks",
        f"{LOGISTIC} -t -i {{name}}.model -p {{name}}.out",
        f"{LOGISTIC} -b 24 -f {{name}}.model",
    ),
]
STARTUP_JOB = Job("Boston, 506 rows", "boston", "")


class Timing(NamedTuple):
    seconds: float
    megabytes: float  # peak resident set size
    loss: float


def create_input(name, data_directory, work_directory):
    click_log = work_directory / "clicks.vw"
    factories = {
        "numeric": lambda: repeat_to_size(
            data_directory / "20news/binary-train.svm.gz",
            work_directory / "numeric.vw",
            convert=convert_svmlight_to_vw,
        ),
        "words": lambda: repeat_to_size(data_directory / "imdb/train.vw.gz", work_directory / "words.vw"),
        "clicks": lambda: generate_click_log(click_log),
        "gzip": lambda: compress_file(generate_click_log(click_log)),
        "boston": lambda: repeat_to_size(
            data_directory / "boston/boston.vw.gz", work_directory / "boston.vw", 1
        ),
    }
    return factories[name]().resolve()


def measure_process(command, work_directory, *, discard_stdout=False):
    """Run `command`, and return its wall time in seconds, its peak memory in megabytes and its log."""
    stdout, stderr = (
        (subprocess.DEVNULL, subprocess.PIPE) if discard_stdout else (subprocess.PIPE, subprocess.STDOUT)
    )
    start_time = time.perf_counter()
    process = subprocess.Popen(command, cwd=work_directory, stdout=stdout, stderr=stderr, text=True)
    log = (process.stdout or process.stderr).read()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start_time
    if status:
        sys.exit(log)
    return seconds, usage.ru_maxrss / 1024, log


def time_program(program, path, flags, work_directory):
    """Run one of `PROGRAMS` on `path` once, and return its `Timing`."""
    command = [sys.executable, *PROGRAMS[program], "-d", path, *flags.format(name=program).split()]
    seconds, megabytes, log = measure_process(command, work_directory)
    return Timing(seconds, megabytes, float(re.search(r"average loss = (\S+)", log)[1]))


def time_fastest_run(program, path, flags, work_directory, run_count):
    """Return the fastest of consecutive runs. On a virtual machine the first may wait for the host to map memory."""
    return min(time_program(program, path, flags, work_directory) for _ in range(run_count))


def warm_page_cache(path):
    with path.open("rb") as stream:
        while stream.read(2**24):
            pass


def compare_programs(job, path, work_directory, run_count):
    """Print the table row of `job`, and return Leveret's speedup."""
    warm_page_cache(path)
    if job.setup_flags:
        for program in PROGRAMS:
            time_program(program, path, job.setup_flags, work_directory)
    vw, ours = (time_fastest_run(program, path, job.flags, work_directory, run_count) for program in PROGRAMS)
    speedup = vw.seconds / ours.seconds
    print(
        f"| {job.title} | {vw.seconds:.2f} s | {ours.seconds:.2f} s | **{speedup:.1f}×** "
        f"| {vw.loss:.4f} | {ours.loss:.4f} | {vw.megabytes:.0f} MB | {ours.megabytes:.0f} MB |",
        flush=True,
    )
    return speedup


def measure_latency(function, items):
    """Return the mean microseconds per call of `function` over `items`."""
    start_time = time.perf_counter()
    for item in items:
        function(item)
    return (time.perf_counter() - start_time) / len(items) * 1e6


def print_latency_row(title, vw_latency, our_latency):
    print(f"| {title} | {vw_latency:.1f} µs | {our_latency:.2f} µs | **{vw_latency / our_latency:.1f}×** |")


def compare_single_examples(data_directory, run_count):
    import vowpalwabbit

    import leveret

    print("\n| One example from Python | VW | Leveret | Ratio |\n|---|--:|--:|--:|")
    for title, filename in (
        ("Criteo", "criteo/sample.vw.gz"),
        ("Amazon", "amazon-access/train.vw.gz"),
        ("IMDB", "imdb/test.vw.gz"),
    ):
        lines = read_lines(data_directory / filename)
        models = [vowpalwabbit.Workspace(f"{LOGISTIC} --quiet"), leveret.Model.from_vw_args(LOGISTIC)]
        for method in ("learn", "predict"):
            vw_latency, our_latency = (
                min(measure_latency(getattr(model, method), lines) for _ in range(run_count))
                for model in models
            )
            print_latency_row(f"`{method}`, {title}", vw_latency, our_latency)


def main():
    arguments = parse_arguments(__doc__, "the titles of jobs, or 'single'", repeats=True, scale=int)
    print(TABLE_HEADER)
    speedups = {}
    for job in [*LEARNER_JOBS, STARTUP_JOB]:
        if re.search(arguments.only, job.title):
            path = create_input(job.input_name, arguments.data, arguments.work)
            path = concatenate_copies(path, arguments.scale)
            speedups[job] = compare_programs(job, path, arguments.work, arguments.runs)
    if speedups.keys() >= set(LEARNER_JOBS):
        mean_speedup = statistics.geometric_mean(speedups[job] for job in LEARNER_JOBS)
        print(f"\nGeometric mean of the first seven: {mean_speedup:.1f}×")
    if re.search(arguments.only, "single"):
        compare_single_examples(arguments.data, arguments.runs)


if __name__ == "__main__":
    main()
