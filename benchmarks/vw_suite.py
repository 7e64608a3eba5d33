"""Runs Vowpal Wabbit's own regression cases through both programs and compares them case by case.

python benchmarks/vw_suite.py DATA/vw-suite [CASE ...]
"""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from leveret.cli.vw.flags import FLAGS
from leveret.online.vw.flags import iter_flags

PROGRAMS = {"vw": ["-m", "vowpalwabbit"], "leveret": ["-m", "leveret", "vw"]}
# These methods are randomized or implemented differently, so their loss only has to be no worse.
INEXACT_METHOD_FLAGS = ("--nn", "--rank", "--lrq", "--bfgs", "--conjugate_gradient", "--lda", "--search ")
# Cases where the programs differ on purpose; docs/vw-departures.md explains each kind.
DEPARTURES = {
    **dict.fromkeys(["622", "623"], "labels that are not actions are rejected"),
    **dict.fromkeys(["17", "437"], "VW's --lda loss is not comparable"),
    **dict.fromkeys(["472", "505", "529", "625", "652"], "the words of --lda never collide"),
    "550": "--min_prediction is not supported with --lda",
    **dict.fromkeys(["503", "512"], "labels above --search K are rejected"),
    **dict.fromkeys(
        ["557", "650"], "the roll-in draws other random tags, which determines the loss on six tokens"
    ),
    "715": "--search_allowed_transitions is enforced, and forbids a transition in the data",
    **dict.fromkeys(
        ["493", "589"], "normal initial weights are other random draws, which determine the loss"
    ),
    "23": "--rank uses another optimizer; on this small set its test loss is a tenth higher than VW's",
    "578": "hinge loss rejects labels other than -1, 0 and 1",
    "593": "--csoaa_rank is not supported with --csoaa",
    "647": "labels outside --named_labels are rejected",
    "725": "with logistic loss the label 0 is negative",
    "719": "L-BFGS takes other steps, and two held-out examples determine the loss",
}


class RunResult(NamedTuple):
    succeeded: bool
    log: str
    loss: float | None
    predictions: list[float]


class Verdict(NamedTuple):
    case: str
    kind: str  # "agrees", "departs", "unsupported" or "DIFFERS"
    note: str


def read_cases(suite):
    return dict(line.split("\t") for line in (suite / "cases.tsv").read_text().splitlines())


def run_program(program, arguments, directory):
    argv = [argument for argument in shlex.split(arguments) if argument != "--quiet"]
    process = subprocess.run(
        [sys.executable, *PROGRAMS[program], *argv],
        cwd=directory,
        capture_output=True,
        stdin=subprocess.DEVNULL,
    )
    log = (process.stdout + process.stderr).decode(errors="replace")
    loss = re.search(r"^average loss = (-?[\d.]+)", log, re.MULTILINE)
    output = directory / argv[argv.index("-p") + 1] if "-p" in argv else None
    text = output.read_text() if output and output.exists() else ""
    numbers = [float(number) for number in re.findall(r"(?<![\w/])-?\d+(?:\.\d+)?(?:e-?\d+)?(?![\w/])", text)]
    return RunResult(process.returncode == 0, log, loss and float(loss[1]), numbers)


def compare_results(case, arguments, actual, expected):
    losses = f"loss {actual.loss} against {expected.loss}"
    if case in DEPARTURES:
        return Verdict(case, "departs", DEPARTURES[case])
    if not actual.succeeded:
        return Verdict(case, "DIFFERS", actual.log.strip().splitlines()[-1])
    if None in (actual.loss, expected.loss):
        return Verdict(case, "agrees" if actual.loss == expected.loss else "DIFFERS", losses)
    tolerance = 1e-3 * abs(expected.loss) + 2e-6
    if any(flag in arguments.replace("--rank_all", "") for flag in INEXACT_METHOD_FLAGS):
        return Verdict(case, "agrees" if actual.loss <= expected.loss + 10 * tolerance else "DIFFERS", losses)
    if len(actual.predictions) != len(expected.predictions):
        return Verdict(
            case, "DIFFERS", f"{len(actual.predictions)} numbers against {len(expected.predictions)}"
        )
    max_difference = max(
        (abs(a - b) for a, b in zip(actual.predictions, expected.predictions, strict=True)), default=0
    )
    agrees = abs(actual.loss - expected.loss) <= tolerance and max_difference <= 1e-3
    return Verdict(
        case, "agrees" if agrees else "DIFFERS", f"{losses}, predictions within {max_difference:.1g}"
    )


def iter_verdicts(suite, selected_cases=()):
    """Run the cases in order, since some load the model of an earlier one."""
    supported = {spelling for flag in iter_flags(FLAGS) for spelling in flag.spellings.split()}
    arguments_by_model = {}
    with tempfile.TemporaryDirectory() as temporary_directory, ThreadPoolExecutor(2) as pool:
        directories = [Path(temporary_directory, program) for program in PROGRAMS]
        for directory in directories:
            shutil.copytree(suite, directory, copy_function=shutil.copyfile)
            for path in (directory, *directory.glob("*/")):
                path.chmod(0o755)
            (directory / "models").mkdir()
        for case, arguments in read_cases(suite).items():
            initial_model = re.search(r"-i (\S+)", arguments)
            all_arguments = (
                f"{arguments_by_model.get(initial_model[1], '') if initial_model else ''} {arguments}"
            )
            arguments_by_model.update(dict.fromkeys(re.findall(r"-f (\S+)", arguments), all_arguments))
            flags = {"--" + name.replace("-", "_") for name in re.findall(r"(?<= )--([\w-]+)", all_arguments)}
            unsupported = sorted(flags - supported)
            if selected_cases and case not in selected_cases:
                continue
            if unsupported:
                yield Verdict(case, "unsupported", " ".join(unsupported))
            else:
                expected, actual = pool.map(run_program, PROGRAMS, [arguments] * 2, directories)
                yield compare_results(case, all_arguments, actual, expected)


def main(suite, *selected_cases):
    kinds = Counter()
    for verdict in iter_verdicts(Path(suite), selected_cases):
        kinds[verdict.kind] += 1
        print(f"{verdict.case:>4}  {verdict.kind:<12}{verdict.note}", flush=True)
    print(", ".join(f"{count} {kind}" for kind, count in kinds.most_common()))
    return bool(kinds["DIFFERS"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
