"""The flags of `leveret vw` by help topic: those of a model, and those of a run."""

import click

from leveret.online.vw.flags import MODEL_FLAGS, Flag, FlagNames, FlagTable, ParsedFlags
from leveret.reporting.messages import FlagMapping

# Here, `setting` and `implies` name options of the reader, training and server configurations, for messages.
FLAGS: FlagTable = {
    **MODEL_FLAGS,
    "input": [
        Flag("--data -d", str, "Data file; a bare file name or standard input works too.", repeated=True),
        Flag("--no_stdin", bool, "Read no data if no file is given."),
        Flag("--cache -c", bool, "Cache the parsed data in DATA.cache."),
        Flag("--cache_file", str, "Cache the parsed data in this file.", "cache"),
        Flag("--kill_cache -k", bool, "Rewrite the cache even if it is up to date.", "refresh_cache"),
        Flag("--compressed", bool, "Compress the cache. Compressed data needs no flag.", "compress_cache"),
        Flag("--examples", click.IntRange(1), "Use only this many examples in each pass."),
        Flag("--passes", int, "Passes over the data; more than one holds out every tenth example."),
        Flag("--holdout_off", bool, "Hold out no examples."),
        Flag("--holdout_period", int, "Hold out each example whose number is a multiple of this."),
        Flag("--holdout_after", int, "Hold out every example after this many."),
        Flag(
            "--early_terminate",
            int,
            "Stop after this many passes without improvement; 3 by default.",
            "patience",
        ),
        Flag("--testonly -t", bool, "Predict without training."),
        Flag("--strict_parse", bool, "Stop at an invalid row, which is the default."),
        Flag("--skip_bad_rows", bool, "Skip and count invalid rows instead."),
        Flag("--format", ("vw", "svmlight"), "Input format; vw by default."),
        Flag(
            "--json", bool, "Read Vowpal Wabbit's JSON, one example per line.", implies={"format": "vw-json"}
        ),
        Flag("--dsjson", bool, "Read DSJSON, one decision per line.", implies={"format": "dsjson"}),
        Flag("--onethread", bool, "The same as --threads 1."),
        Flag("--threads", int, "Number of threads; the result does not depend on it."),
    ],
    "bfgs": [
        Flag(
            "--bfgs",
            bool,
            "Minimize the summed loss by L-BFGS; --l1 and --l2 are added to that sum.",
            "lbfgs",
        ),
        Flag("--mem", int, "Number of correction pairs that L-BFGS stores; 15 by default.", "lbfgs_memory"),
        Flag(
            "--termination",
            float,
            "Stop when the relative improvement is below this; 0.001 by default.",
            "tolerance",
        ),
        Flag("--no_bias_regularization", bool, "Exempt the intercept from --l1 and --l2.", "frees_intercept"),
        Flag("--hessian_on", bool, "Use a second pass per step for a near-exact line search.", "exact_steps"),
        Flag("--conjugate_gradient", bool, "The same as --bfgs --mem 1 --hessian_on.", "lbfgs"),
    ],
    "cluster": [
        Flag("--span_server", str, "Join a job at the host where `leveret spanning-tree` runs.", "cluster"),
        Flag("--span_server_port", int, "Port of that server; 26543 by default."),
        Flag("--total", int, "Number of nodes in the job."),
        Flag("--node", int, "Rank of this node, from 0."),
        Flag("--unique_id", int, "Job id, which distinguishes jobs at one server; 0 by default."),
        Flag("--span_deadline", float, "Timeout for a missing node, in seconds; 300 by default."),
    ],
    "topics": [
        Flag("--lda", int, "Learn this many topics by online variational Bayes."),
        Flag("--lda_alpha", float, "Prior of a document's topics; 0.1 by default."),
        Flag("--lda_rho", float, "Prior of a topic's words; 0.1 by default."),
        Flag("--lda_D", float, "Number of documents; 10000 by default."),
        Flag("--lda_epsilon", float, "Convergence tolerance of a document's topics; 0.001 by default."),
        Flag("--minibatch", int, "Documents per update; 1 by default."),
        Flag(
            "--math_mode --math-mode",
            ("0", "1", "2"),
            "Precision of special functions; Leveret's meet all three.",
        ),
    ],
    "active": [
        Flag("--active --active_learning", bool, "Listen on --port, and query the most informative labels."),
        Flag("--simulation --active_simulation", bool, "Take those labels from the data instead."),
        Flag(
            "--mellowness --active_mellowness",
            float,
            "Query a fraction 4 * M**0.25 of the labels; 1 by default.",
        ),
    ],
    "daemon": [
        Flag("--daemon", bool, "Serve predictions for the examples sent to --port, in the background."),
        Flag("--port", int, "Port to listen on; 26542 by default, and 0 selects a free one."),
        Flag("--host", str, "Address to listen on; 127.0.0.1 by default."),
        Flag("--foreground", bool, "Stay in the foreground."),
        Flag("--pid_file", str, "Write the server's process id to this file."),
        Flag("--port_file", str, "Write its port to this file."),
        Flag("--num_children", int, "Accept at least this many concurrent connections."),
        Flag("--max_connections", int, "Maximum number of concurrent connections; 512 by default."),
        Flag("--max_request_bytes", int, "Maximum size of an example; 8 MiB by default."),
        Flag("--idle_seconds", float, "Timeout for an idle connection; 3600 by default."),
        Flag("--checkpoint_seconds", float, "Interval between saves to -f; 60 by default."),
    ],
    "output": [
        Flag("--final_regressor -f", str, "Save the model to this file."),
        Flag("--predict_only_model", bool, "Omit the state that only further training needs."),
        Flag("--save_resume", bool, "Keep that state, which is the default."),
        Flag("--save_per_pass", bool, "Also save the model after each pass, as NAME.0, NAME.1, ..."),
        Flag("--predictions -p", str, "Write predictions to this file."),
        Flag("--raw_predictions -r", str, "Write scores, before clipping and link, to this file."),
        Flag("--readable_model", str, "Write the weights to this file as text."),
        Flag("--invert_hash", str, "The same, with feature names."),
        Flag("--audit -a", bool, "Print each example's features with their weights."),
        Flag(
            "--progress -P",
            str,
            "Report every N examples, or whenever their count has grown by a factor N.N.",
        ),
    ],
}
# Remedies that only the native command offers.
_NATIVE_FLAG_NAMES = {
    "format='csv'": "`leveret train --format csv`",
    "format='jsonl'": "`leveret train --format jsonl`",
    "label": "--label",
}


def create_flag_names(flags: ParsedFlags | None = None, overrides: FlagMapping | None = None) -> FlagNames:
    """Return the mapping from option references to flags, for the messages of a run with `flags`."""
    return FlagNames(FLAGS, flags, {**_NATIVE_FLAG_NAMES, **(overrides or {})})


def create_topic_options(topic: str) -> list[click.Option]:
    """Return the options that the help lists for `topic`."""
    flag_names = create_flag_names()
    return [flag.create_click_option(flag_names) for flag in FLAGS[topic]]


def list_given_flags(flags: ParsedFlags, *topics: str) -> list[str]:
    """Return the names of the given flags that belong to `topics`."""
    return [flag.name for topic in topics for flag in FLAGS[topic] if flag.name in flags]
