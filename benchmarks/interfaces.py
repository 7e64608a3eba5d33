"""Times the online learner's inputs, outputs and APIs against Vowpal Wabbit, and prints Markdown tables.

python benchmarks/interfaces.py DATA WORK [--runs 3] [--only PATTERN]

DATA holds the real datasets; WORK is a directory for about 2 GB of generated inputs and outputs.
"""

import re
import sys
from typing import NamedTuple

from arguments import parse_arguments
from inputs import generate_click_log, read_lines, repeat_to_size
from online import LOGISTIC, PROGRAMS, measure_latency, measure_process, print_latency_row

CLICK_FLAGS = f"{LOGISTIC} -b 24"
NATIVE_CLICK_FLAGS = "--task binary --bits 24"


class Job(NamedTuple):
    """In the arguments, {data} is replaced by the input's path and {name} by the program's name."""

    title: str
    input_name: str
    flags: str
    native_command: str = ""  # what Leveret runs, if not `vw` with the same flags
    setup_job: Job | None = None  # writes the model that this job loads


BOSTON_TRAIN_JOB = Job(
    "Boston, `train --passes 1`", "boston", "-f {name}.small", "train {data} -o small --passes 1"
)
SAVE_JOB = Job("Learn and save, `-b 26`", "clicks", f"{LOGISTIC} -b 26 -f {{name}}.wide")
TRAIN_JOB = Job(
    "`train --passes 1`",
    "clicks",
    f"{CLICK_FLAGS} -f {{name}}.model",
    f"train {{data}} -o model --passes 1 {NATIVE_CLICK_FLAGS}",
)
JOBS = [
    Job("Boston, `vw`", "boston", ""),
    BOSTON_TRAIN_JOB,
    Job(
        "Boston, `predict`",
        "boston",
        "-t -i vw.small -p out",
        "predict small {data} -o out",
        BOSTON_TRAIN_JOB,
    ),
    SAVE_JOB,
    Job(
        "Load, `-b 26`, and predict 500 rows",
        "clicks",
        "-t -i {name}.wide --examples 500",
        setup_job=SAVE_JOB,
    ),
    Job("MovieLens", "small-movies", ""),
    Job("MovieLens, `-p`", "small-movies", "-p out"),
    Job("`-p -r`", "clicks", f"{CLICK_FLAGS} -p out -r raw"),
    Job("`--readable_model`", "clicks", f"{CLICK_FLAGS} --readable_model out"),
    Job("`--invert_hash`", "small-clicks", f"{CLICK_FLAGS} --invert_hash out"),
    Job("`--invert_hash`, words", "small-words", f"{CLICK_FLAGS} --invert_hash out"),
    Job("`--audit`", "small-clicks", f"{CLICK_FLAGS} --audit"),
    Job("`--lda 20`", "news", "--lda 20 -b 18"),
    Job("`--lda 20`, larger", "reviews", "--lda 20 -b 18"),
    Job("`--lda 100`", "news", "--lda 100 -b 18"),
    TRAIN_JOB,
    Job("`predict`", "clicks", "-t -i vw.model -p out", "predict model {data} -o out", TRAIN_JOB),
    Job("`evaluate`", "clicks", f"{LOGISTIC} -t -i vw.model", "evaluate model {data}", TRAIN_JOB),
    Job("`check`, beside `--noop`", "clicks", "--noop", "check {data}"),
    Job(
        "`explain`, beside `--invert_hash`",
        "small-clicks",
        "-t -i vw.model --invert_hash out",
        "explain model {data}",
        TRAIN_JOB,
    ),
]


def create_input(name, data_directory, work_directory):
    target = work_directory / f"{name}.vw"
    factories = {
        "boston": lambda: repeat_to_size(data_directory / "boston/boston.vw.gz", target, 1),
        "clicks": lambda: generate_click_log(target),
        "small-clicks": lambda: generate_click_log(target, 10 * 10**6),
        "small-words": lambda: repeat_to_size(data_directory / "imdb/train.vw.gz", target, 1),
        "small-movies": lambda: repeat_to_size(data_directory / "ml100k/ua.base.vw.gz", target, 30 * 10**6),
        "reviews": lambda: repeat_to_size(data_directory / "imdb/train.vw.gz", target, 120 * 10**6),
        "news": lambda: repeat_to_size(data_directory / "20news/train.vw.gz", target, 1),
    }
    return factories[name]().resolve()


def time_job(job, program, data_directory, work_directory):
    """Return the wall time in seconds and the peak memory in megabytes."""
    vw_flags = f"-d {{data}} {job.flags}"
    our_command = job.native_command or f"vw {vw_flags}"
    template = f"vowpalwabbit {vw_flags}" if program == "vw" else f"leveret {our_command}"
    path = create_input(job.input_name, data_directory, work_directory)
    command = [sys.executable, "-m", *(word.format(data=path, name=program) for word in template.split())]
    seconds, megabytes, _ = measure_process(command, work_directory, discard_stdout=True)
    return seconds, megabytes


def compare_commands(jobs, data_directory, work_directory, run_count):
    print("| Job | VW | Leveret | Ratio | VW's memory | Leveret's |\n|---|" + "--:|" * 5)
    completed_jobs = set()
    for job in jobs:
        if job.setup_job and job.setup_job not in completed_jobs:
            for program in PROGRAMS:
                time_job(job.setup_job, program, data_directory, work_directory)
        completed_jobs |= {job, job.setup_job}
        job_run_count = 5 * run_count if job.input_name == "boston" else run_count
        (vw_seconds, vw_megabytes), (our_seconds, our_megabytes) = (
            min(time_job(job, program, data_directory, work_directory) for _ in range(job_run_count))
            for program in PROGRAMS
        )
        print(
            f"| {job.title} | {vw_seconds:.3f} s | {our_seconds:.3f} s | **{vw_seconds / our_seconds:.2f}×** "
            f"| {vw_megabytes:.0f} MB | {our_megabytes:.0f} MB |",
            flush=True,
        )


def compare_calls(data_directory, run_count):
    print("\n| From Python, per example | VW | Leveret | Ratio |\n|---|--:|--:|--:|")
    for title, filename in (("Criteo", "criteo/sample.vw.gz"), ("IMDB", "imdb/test.vw.gz")):
        lines = read_lines(data_directory / filename)[:5000]
        for call, (time_vw, time_leveret) in create_call_timers(lines).items():
            latencies = [(time_vw(), time_leveret()) for _ in range(run_count)]
            print_latency_row(f"{call}, {title}", *map(min, zip(*latencies, strict=True)))


def create_call_timers(lines):
    """For each kind of call, return two functions that measure VW's and Leveret's microseconds per example."""
    import vowpalwabbit

    import leveret

    workspace, model = vowpalwabbit.Workspace(f"{LOGISTIC} --quiet"), leveret.Model.from_vw_args(LOGISTIC)
    rows = [(parse_features(line), line.split()[0]) for line in lines]

    def learn_dict_with_vw(row):
        example = workspace.example(row[0])
        example.set_label_string(row[1])
        workspace.learn(example)
        workspace.finish_example(example)

    def create_item_timer(function, items):
        return lambda: measure_latency(function, items)

    def create_batch_timer(function):
        return lambda: measure_latency(function, [lines]) / len(lines)

    time_vw_learn = create_item_timer(workspace.learn, lines)
    time_vw_predict = create_item_timer(workspace.predict, lines)
    return {
        "`learn(line)`": (time_vw_learn, create_item_timer(model.learn, lines)),
        "`predict(line)`": (time_vw_predict, create_item_timer(model.predict, lines)),
        "`learn(dict)`": (
            create_item_timer(learn_dict_with_vw, rows),
            create_item_timer(lambda row: model.learn(row[0], int(row[1])), rows),
        ),
        "`learn(lines)`": (time_vw_learn, create_batch_timer(model.learn)),
        "`predict(lines)`": (time_vw_predict, create_batch_timer(model.predict)),
    }


def parse_features(line):
    """Return the features of a line of VW text as {namespace: {name: value}}."""
    namespaces = (part.split() for part in line.split("|")[1:])
    return {
        namespace: {name: float(value or 1) for name, _, value in (token.partition(":") for token in tokens)}
        for namespace, *tokens in namespaces
    }


def main():
    arguments = parse_arguments(__doc__, "the titles of jobs, or 'single'", repeats=True)
    jobs = [job for job in JOBS if re.search(arguments.only, job.title)]
    compare_commands(jobs, arguments.data, arguments.work, arguments.runs)
    if re.search(arguments.only, "single"):
        compare_calls(arguments.data, arguments.runs * 3)


if __name__ == "__main__":
    main()
