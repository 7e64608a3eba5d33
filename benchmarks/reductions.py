"""Times reductions, networks and factorization against Vowpal Wabbit, by the method of online.py.

python benchmarks/reductions.py DATA WORK [--runs 3] [--only PATTERN] [--scale 1]
"""

import re

from arguments import parse_arguments
from inputs import concatenate_copies, generate_click_log, repeat_to_size
from online import LOGISTIC, TABLE_HEADER, Job, compare_programs

BYTES_PER_MEGABYTE = 10**6
CLASSIFIER_FLAGS = f"{LOGISTIC} -b 24"
JOBS = [
    Job("`--oaa 10`, MNIST", "mnist", f"--oaa 10 {CLASSIFIER_FLAGS}"),
    Job(
        "the same, five cached passes",
        "mnist",
        f"--oaa 10 {CLASSIFIER_FLAGS} --passes 5 --holdout_off -k --cache_file {{name}}.cache",
    ),
    Job("`--oaa 3`, MNIST's digits modulo 3", "mnist-3", f"--oaa 3 {CLASSIFIER_FLAGS}"),
    Job("`--oaa 17`, CLINC150's classes modulo 17", "clinc-17", f"--oaa 17 {CLASSIFIER_FLAGS}"),
    Job("`--oaa 150`, CLINC150", "clinc", f"--oaa 150 {CLASSIFIER_FLAGS}"),
    Job(
        "`--oaa 10 --nn 40`, 15,000 rows of MNIST",
        "mnist",
        f"--oaa 10 --nn 40 {CLASSIFIER_FLAGS} --examples 15000",
    ),
    Job("`--nn 17`, kin8nm", "kin8nm", "--nn 17"),
    Job("`--csoaa 10`, MNIST", "mnist-costs", "--csoaa 10 -b 24"),
    Job("`--csoaa_ldf m`, CLINC150", "clinc-candidates", "--csoaa_ldf m -q tc -b 24"),
    Job("`--ect 10`, MNIST", "mnist", f"--ect 10 {CLASSIFIER_FLAGS}"),
    Job("`--ect 150`, CLINC150", "clinc", f"--ect 150 {CLASSIFIER_FLAGS}"),
    Job("`--rank 10`, MovieLens", "movies", "-q ui --rank 10 -l 0.015 --power_t 0 --l2 0.001"),
    Job("`--lrq ui10`, MovieLens", "movies", "--lrq ui10"),
    Job("`--ftrl`, click log", "clicks", f"--ftrl {CLASSIFIER_FLAGS}"),
    Job("`--coin`, click log", "clicks", f"--coin {CLASSIFIER_FLAGS}"),
]


def create_label_converter(format_label):
    """Return a function that replaces each integer label of a text by `format_label(label)`."""
    return lambda text: re.sub(
        rb"(?m)^(\d+)[^|]*", lambda match: format_label(int(match[1])).encode() + b" ", text
    )


def format_costs(true_label):
    return " ".join(f"{label}:{int(label != true_label)}" for label in range(1, 11))


def convert_to_candidates(text):
    """Give each example five candidate intents, of which one is correct."""
    examples = []
    for line_index, line in enumerate(text.decode().splitlines()):
        label, features = line.split(" ", 1)
        correct_index = line_index % 5
        intents = [(int(label) + 31 * (index - correct_index)) % 150 for index in range(5)]
        candidates = [
            f"{index + 1}:{int(index != correct_index)} |c {intent}" for index, intent in enumerate(intents)
        ]
        examples.append("\n".join([f"shared {features}", *candidates, "\n"]))
    return "".join(examples).encode()


def create_input(name, data_directory, work_directory):
    target = work_directory / f"{name}.vw"
    if name == "clicks":
        return generate_click_log(target).resolve()
    mnist, clinc = "mnist/train.vw.gz", "clinc150/train.vw.gz"
    source, megabytes, convert = {
        "mnist": (mnist, 300, bytes),
        "mnist-3": (mnist, 300, create_label_converter(lambda digit: str(digit % 3 + 1))),
        "mnist-costs": (mnist, 300, create_label_converter(format_costs)),
        "clinc": (clinc, 40, bytes),
        "clinc-17": (clinc, 100, create_label_converter(lambda intent: str(intent % 17 + 1))),
        "clinc-candidates": (clinc, 100, convert_to_candidates),
        "kin8nm": ("kin8nm/train.vw.gz", 100, bytes),
        "movies": ("ml100k/ua.base.vw.gz", 100, bytes),
    }[name]
    return repeat_to_size(data_directory / source, target, megabytes * BYTES_PER_MEGABYTE, convert).resolve()


def main():
    arguments = parse_arguments(__doc__, "the titles of jobs", repeats=True, scale=int)
    print(TABLE_HEADER)
    for job in JOBS:
        if re.search(arguments.only, job.title):
            path = create_input(job.input_name, arguments.data, arguments.work)
            compare_programs(job, concatenate_copies(path, arguments.scale), arguments.work, arguments.runs)


if __name__ == "__main__":
    main()
