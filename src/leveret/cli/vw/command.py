"""`leveret vw`: parses Vowpal Wabbit's command line, and dispatches to training, topics or a server."""

import click

from leveret.cli.vw.flags import FLAGS, create_flag_names, create_topic_options, list_given_flags
from leveret.data.config import ReaderConfig
from leveret.data.streams import STDIN
from leveret.errors import SettingsError
from leveret.io.atomic import check_outputs
from leveret.io.model_file import is_model_of_kind
from leveret.online.vw.flags import ParsedFlags, parse_flags, reject_conflicting_flags
from leveret.reporting.messages import set_command_flags

_OUTPUT_FLAGS = ("final_regressor", "predictions", "raw_predictions", "readable_model", "invert_hash")
_EXCLUSIVE_FLAGS = (
    ("strict_parse", "skip_bad_rows"),
    ("save_resume", "predict_only_model"),
    ("json", "dsjson", "format"),
)


@click.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(arguments: tuple[str, ...]) -> None:
    """Run a Vowpal Wabbit command line."""
    if arguments[:1] in (("-h",), ("--help",)):
        click.echo(_format_help(arguments[1] if len(arguments) > 1 else ""))
        return
    flags, positional = parse_flags(FLAGS, arguments)
    set_command_flags(create_flag_names(flags))
    _validate_flags(flags)
    files = [*flags.get("data", ()), *positional]
    if _is_server(flags):
        from leveret.cli.vw.serving import run_server  # noqa: PLC0415 (start-up time)

        run_server(flags, files)
        return
    if not files and "no_stdin" not in flags:
        files = [STDIN]
    reader_config = _create_reader_config(flags, files)
    _check_output_paths(flags, files, reader_config.cache)
    map_reduce_flags = list_given_flags(flags, "bfgs", "cluster")
    is_topic_model = _is_topic_model(flags)
    if "simulation" in flags and (map_reduce_flags or is_topic_model):
        raise SettingsError("--simulation is not supported with --lda, --bfgs or --span_server")
    if not is_topic_model:
        from leveret.cli.vw.training import run_training  # noqa: PLC0415 (start-up time)

        run_training(flags, files, reader_config)
    elif map_reduce_flags:
        raise SettingsError(
            f"--{map_reduce_flags[0]} is not supported with a topic model; "
            "for distributed training, use `leveret topics train --cluster`"
        )
    else:
        from leveret.cli.vw.lda import run_lda  # noqa: PLC0415 (start-up time)

        run_lda(flags, files, reader_config)


def _validate_flags(flags: ParsedFlags) -> None:
    for names in _EXCLUSIVE_FLAGS:
        reject_conflicting_flags([name for name in names if name in flags])
    if "save_per_pass" in flags and "final_regressor" not in flags:
        raise SettingsError("--save_per_pass requires -f")
    if "mellowness" in flags and not flags.keys() & {"active", "simulation"}:
        raise SettingsError("--mellowness requires --active")
    if not _is_server(flags) and (server_flags := list_given_flags(flags, "daemon")):
        raise SettingsError(
            f"--{server_flags[0]} requires a server: --daemon, or --active without --simulation"
        )


def _is_server(flags: ParsedFlags) -> bool:
    return "simulation" not in flags and bool(flags.keys() & {"active", "daemon", "port"})


def _is_topic_model(flags: ParsedFlags) -> bool:
    if list_given_flags(flags, "topics"):
        return True
    return "initial_regressor" in flags and is_model_of_kind(flags["initial_regressor"], "topics")


def _create_reader_config(flags: ParsedFlags, files: list[str]) -> ReaderConfig:
    default_cache = f"{files[0] if files and files[0] != STDIN else ''}.cache" if "cache" in flags else None
    return ReaderConfig(
        format="dsjson" if "dsjson" in flags else "vw-json" if "json" in flags else flags.get("format", "vw"),
        skip_bad_rows="skip_bad_rows" in flags,
        cache=flags.get("cache_file", default_cache),
        refresh_cache="kill_cache" in flags,
        compress_cache="compressed" in flags,
        threads=flags.get("threads", 1 if "onethread" in flags else None),
    )


def _check_output_paths(flags: ParsedFlags, files: list[str], cache: str | None) -> None:
    """No output may replace a data file, and only -f may replace an input model."""
    outputs = [cache, *map(flags.get, _OUTPUT_FLAGS)]
    check_outputs(outputs, files)
    models = [flags[name] for name in ("initial_regressor", "feature_mask") if name in flags]
    check_outputs([output for output in outputs if output != flags.get("final_regressor")], models)


def _format_help(requested_topic: str) -> str:
    formatter = click.HelpFormatter(max_width=110)
    formatter.write_usage("leveret vw", "[FLAGS] [DATA]...")
    formatter.write_paragraph()
    formatter.write_text(
        f"Run a Vowpal Wabbit command line. `leveret vw --help TOPIC` lists the flags for: {', '.join(FLAGS)}."
    )
    context = click.Context(command)
    for topic in [requested_topic] if requested_topic in FLAGS else ["input", "output"]:
        with formatter.section(topic):
            records = (option.get_help_record(context) for option in create_topic_options(topic))
            formatter.write_dl([record for record in records if record])
    return formatter.getvalue().rstrip()
