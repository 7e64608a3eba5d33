"""Time contextual bandits against Vowpal Wabbit, and print Markdown tables.

python benchmarks/bandits.py DATA WORK [--runs 3] [--only PATTERN] [--scale 1]

DATA holds the public datasets; WORK is a directory for about 1.2 GB of logs.
"""

import gzip
import json
import random
import re
import time

from arguments import parse_arguments
from online import PROGRAMS, time_fastest_run

LOG_BYTES = 2 * 10**8
ITEM_COUNT = 200
CANDIDATE_COUNT = 10
JOBS = [
    ("`--cb 2`, RCV1 words", "rcv1", "--cb 2"),
    ("`--cb 20`, 20 Newsgroups", "news", "--cb 20 -b 22"),
    ("`--cb 20 --cb_force_legacy`", "news", "--cb 20 -b 22 --cb_force_legacy"),
    ("`--cb_explore 80`, Open Bandit", "open", "--cb_explore 80"),
    ("`--cb_explore_adf -q ui`", "shop", "--cb_explore_adf -q ui"),
    ("the same, `--cb_type dr`", "shop", "--cb_explore_adf -q ui --cb_type dr"),
    ("the same, `--squarecb -p`", "shop", "--cb_explore_adf -q ui --squarecb -p {name}.out"),
    ("the same, `--bag 4`", "shop", "--cb_explore_adf -q ui --bag 4"),
    ("the same, `--cover 3`", "shop", "--cb_explore_adf -q ui --cover 3"),
    ("the same, `--dsjson`", "json", "--cb_explore_adf -q ui --dsjson"),
]


def generate_shop_decisions(count):
    """Yield (user, candidates, action index, cost): 12 user features, 10 items of 5 features, a uniform policy."""
    rng = random.Random(0)

    def sample_features(prefix, cardinalities):
        return {
            f"{prefix}{index}": f"v{rng.randrange(cardinality)}"
            for index, cardinality in enumerate(cardinalities)
        }

    items = [
        {**sample_features("i", (ITEM_COUNT, 30, 8, 4)), "price": round(rng.random(), 2)}
        for _ in range(ITEM_COUNT)
    ]
    for _ in range(count):
        user = {
            **sample_features("u", (8, 4, 2, 24, 7, 50, 200, 12, 5, 3, 30)),
            "age": rng.randrange(18, 80) / 50,
        }
        candidates, action_index = rng.sample(items, CANDIDATE_COUNT), rng.randrange(CANDIDATE_COUNT)
        click_rate = 0.05 + 0.5 * (candidates[action_index]["i2"] == user["u0"])
        yield user, candidates, action_index, -int(rng.random() < click_rate)


def format_lines(user, candidates, action_index=None, cost=0):
    def format_features(features):
        return " ".join(
            f"{name}{'=' if isinstance(value, str) else ':'}{value}" for name, value in features.items()
        )

    labels = [
        f"0:{cost}:{1 / CANDIDATE_COUNT} " if index == action_index else ""
        for index in range(CANDIDATE_COUNT)
    ]
    return [
        f"shared |user {format_features(user)}",
        *(f"{label}|item {format_features(item)}" for label, item in zip(labels, candidates, strict=True)),
    ]


def format_dsjson(user, candidates, action_index, cost):
    label = {
        "_label_cost": cost,
        "_label_probability": 1 / CANDIDATE_COUNT,
        "_label_Action": action_index + 1,
        "_labelIndex": action_index,
    }
    context = {"user": user, "_multi": [{"item": item} for item in candidates]}
    event = {
        **label,
        "a": list(range(1, CANDIDATE_COUNT + 1)),
        "c": context,
        "p": [1 / CANDIDATE_COUNT] * CANDIDATE_COUNT,
    }
    return json.dumps(event, separators=(",", ":"))


def create_log(name, data_directory, work_directory, scale):
    def read_text(relative_path):
        return gzip.decompress((data_directory / relative_path).read_bytes()).decode()

    rng = random.Random(0)

    def sample_bandit_label(label):
        action = rng.randrange(1, 21)
        return f"{action}:{-int(action == int(label[0]))}:0.05"

    generators = {
        "rcv1": (2, lambda: read_text("rcv1-small/cb.vw.gz")),
        "news": (1, lambda: re.sub(r"(?m)^\d+", sample_bandit_label, read_text("20news/train.vw.gz"))),
        "open": (0.05, lambda: read_text("open-bandit/random.vw.gz")),
        "shop": (
            1,
            lambda: "".join(
                "\n".join([*format_lines(*decision), "\n"]) for decision in generate_shop_decisions(50_000)
            ),
        ),
        "json": (
            1.5,
            lambda: "".join(format_dsjson(*decision) + "\n" for decision in generate_shop_decisions(50_000)),
        ),
    }
    relative_size, generate_text = generators[name]
    path = work_directory / f"{name}-{scale:g}.log"
    if not path.exists():
        text = generate_text()
        with path.open("w") as stream:
            stream.writelines([text] * max(round(relative_size * scale * LOG_BYTES / len(text)), 1))
    return path.resolve()


def compare_commands(jobs, data_directory, work_directory, run_count, scale):
    print("| Job | Log | VW | Leveret | Ratio | VW's loss | Leveret's | VW's memory | Leveret's |")
    print("|---|" + "--:|" * 8)
    for title, name, flags in jobs:
        path = create_log(name, data_directory, work_directory, scale)
        vw_result, leveret_result = (
            time_fastest_run(program, path, flags, work_directory, run_count) for program in PROGRAMS
        )
        print(
            f"| {title} | {path.stat().st_size / 1e6:.0f} MB "
            f"| {vw_result.seconds:.2f} s | {leveret_result.seconds:.2f} s "
            f"| **{vw_result.seconds / leveret_result.seconds:.1f}×** "
            f"| {vw_result.loss:.4f} | {leveret_result.loss:.4f} "
            f"| {vw_result.megabytes:.0f} MB | {leveret_result.megabytes:.0f} MB |",
            flush=True,
        )


def measure_microseconds(function, argument_tuples):
    start_time = time.perf_counter()
    for arguments in argument_tuples:
        function(*arguments)
    return (time.perf_counter() - start_time) / len(argument_tuples) * 1e6


def compare_single_decisions(run_count):
    """Vowpal Wabbit receives preformatted text, and does not sample an action."""
    import vowpalwabbit

    from leveret import Policy

    decisions = list(generate_shop_decisions(5000))
    workspace, policy = vowpalwabbit.Workspace("--cb_explore_adf -q ui --quiet"), Policy()

    def learn_decision(user, candidates, action_index, cost):
        policy.learn(
            user, candidates, action=candidates[action_index], probability=1 / CANDIDATE_COUNT, cost=cost
        )

    jobs = {
        "`learn`": (
            workspace.learn,
            [(format_lines(*decision),) for decision in decisions],
            learn_decision,
            decisions,
        ),
        "`choose`": (
            workspace.predict,
            [(format_lines(*decision[:2]),) for decision in decisions],
            policy.choose,
            [decision[:2] for decision in decisions],
        ),
    }
    print("\n| One decision from Python | VW | `Policy` | Ratio |\n|---|--:|--:|--:|")
    for title, job in jobs.items():
        vw_time, leveret_time = (
            min(measure_microseconds(*pair) for _ in range(run_count)) for pair in (job[:2], job[2:])
        )
        print(f"| {title} | {vw_time:.1f} µs | {leveret_time:.1f} µs | **{vw_time / leveret_time:.1f}×** |")


if __name__ == "__main__":
    arguments = parse_arguments(__doc__, "the titles of jobs, or 'single'", repeats=True, scale=float)
    selected_jobs = [job for job in JOBS if re.search(arguments.only, job[0])]
    compare_commands(selected_jobs, arguments.data, arguments.work, arguments.runs, arguments.scale)
    if re.search(arguments.only, "single"):
        compare_single_decisions(arguments.runs)
