"""Times `leveret vw --bfgs` against Vowpal Wabbit, as whole processes with the same flags.

python benchmarks/lbfgs.py DATA WORK [--only PATTERN]

The objective is the mean loss plus the penalty, at the best point that each program has evaluated. Leveret is
timed for as many passes as Vowpal Wabbit, and for as many as it needs to reach the same objective.
"""

import re
import sys

from arguments import parse_arguments
from inputs import convert_svmlight_to_vw, generate_click_log, repeat_to_size
from online import PROGRAMS, measure_process

COMMON_FLAGS = "--bfgs --l2 1 --termination 1e-9 --holdout_off -k"
JOBS = [
    ("Sparse numeric rows", "numeric", "--loss_function logistic"),
    ("Words, `--ngram 2 -b 22`", "words", "--loss_function logistic --ngram 2 -b 22"),
    ("Click log, `-b 22`", "clicks", "--loss_function logistic -b 22"),
    ("MNIST, is it a 3?", "threes", "--loss_function logistic"),
]
INPUT_SIZE_BYTES = 10**8
PASS_COUNT = 20
MAX_PASSES = 99  # to reach Vowpal Wabbit's objective
RUN_COUNT = 2
OBJECTIVE_PATTERN = re.compile(r"^(?: ?\d+|pass \d+: objective) (\d+\.\d+)[ ;\n]", re.MULTILINE)


def binarize_digit_labels(text):
    """The digit 3, which has the label 4, becomes the positive class."""
    return re.sub(rb"(?m)^(\d+) ", lambda match: b"1 " if match[1] == b"4" else b"-1 ", text)


def create_input(name, data_directory, work_directory):
    target = work_directory / f"{name}-100.vw"
    factories = {
        "numeric": lambda: repeat_to_size(
            data_directory / "20news/binary-train.svm.gz", target, INPUT_SIZE_BYTES, convert_svmlight_to_vw
        ),
        "words": lambda: repeat_to_size(data_directory / "imdb/train.vw.gz", target, INPUT_SIZE_BYTES),
        "clicks": lambda: generate_click_log(target, INPUT_SIZE_BYTES),
        "threes": lambda: repeat_to_size(
            data_directory / "mnist/train.vw.gz", target, 1, binarize_digit_labels
        ),
    }
    return factories[name]().resolve()


def time_training(program, flags, pass_count, work_directory):
    """Return the seconds of the fastest run, and its objective after each pass."""
    command = [sys.executable, *PROGRAMS[program], *flags]
    command += ["--cache_file", f"{program}.cache", f"--passes={pass_count}"]
    seconds, _, log = min(measure_process(command, work_directory) for _ in range(RUN_COUNT))
    return seconds, [float(objective) for objective in OBJECTIVE_PATTERN.findall(log)]


def compare_programs(title, flags, work_directory):
    vw_seconds, vw_objectives = time_training("vw", flags, PASS_COUNT, work_directory)
    our_seconds, our_objectives = time_training("leveret", flags, PASS_COUNT, work_directory)
    target_objective, final_objective = min(vw_objectives), our_objectives[-1]
    if final_objective > target_objective:
        _, our_objectives = time_training("leveret", flags, MAX_PASSES, work_directory)
    passes_to_target = next(
        number for number, objective in enumerate(our_objectives, 1) if objective <= target_objective
    )
    seconds_to_target, _ = time_training("leveret", flags, passes_to_target, work_directory)
    print(
        f"| {title} | {vw_seconds:.2f} s | {target_objective:.4f} | {our_seconds:.2f} s | {final_objective:.4f} "
        f"| **{vw_seconds / our_seconds:.1f}×** | {passes_to_target} passes, {seconds_to_target:.2f} s "
        f"| **{vw_seconds / seconds_to_target:.1f}×** |",
        flush=True,
    )


def main():
    arguments = parse_arguments(__doc__, "the titles of jobs")
    print("| Job | VW | Objective | Leveret | Objective | Ratio | To VW's objective | Ratio |")
    print("|---|" + "--:|" * 7)
    for title, input_name, flags in JOBS:
        if re.search(arguments.only, title):
            path = create_input(input_name, arguments.data, arguments.work)
            compare_programs(title, ["-d", path, *f"{COMMON_FLAGS} {flags}".split()], arguments.work)


if __name__ == "__main__":
    main()
