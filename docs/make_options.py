"""Writes options.md from the declarations of the options: python docs/make_options.py"""

from pathlib import Path

import click

from leveret.cli.main import leveret
from leveret.cli.vw.flags import FLAGS
from leveret.data.config import ReaderConfig
from leveret.data.schema import ColumnRoles
from leveret.online.settings import Settings
from leveret.online.training import Training
from leveret.options import get_options

PAGE = Path(__file__).with_name("options.md")
OF_TRAIN = [
    option for settings in (Settings, Training, ReaderConfig, ColumnRoles) for option in get_options(settings)
]
INTRODUCTION = """\
# Options

<!-- Written by docs/make_options.py; edit the declarations, not this page. -->

In Python an option is a keyword with underscores: `--learning-rate 2` is `learning_rate=2`. One that can be
repeated takes a list.
"""


def table(rows):
    def cell(text):
        return " ".join(text.split()).replace("|", "\\|").replace("*", "\\*").replace("<", "&lt;")

    lines = [f"| `{name.replace('|', ', ')}` | {cell(meaning)} |" for name, meaning in rows]
    return "\n".join(["| Option | Meaning |", "|---|---|", *lines, ""])


def rows_of(parameters, context):
    for parameter in parameters:
        if isinstance(parameter, click.Option):
            was_hidden, parameter.hidden = parameter.hidden, False
            name, meaning = parameter.get_help_record(context)
            parameter.hidden = was_hidden
            yield name, meaning + " Can be repeated." * parameter.multiple


def command_sections(path, command):
    context = click.Context(command)
    yield f"## `{path}`\n\n{command.get_short_help_str(200)}\n"
    if path == "leveret vw":
        for topic, flags in FLAGS.items():
            yield f"### Flags for {topic}\n\n" + table(rows_of([flag.option() for flag in flags], context))
    elif path == "leveret train":
        topics = {option.name: option.topic for option in OF_TRAIN}
        for topic in dict.fromkeys(["", *filter(None, topics.values())]):
            parameters = [each for each in command.params if topics.get(each.name, "") == topic]
            yield f"### Options for {topic}\n\n" * bool(topic) + table(rows_of(parameters, context))
    else:
        shared = {option.name for option in OF_TRAIN} if path == "leveret tune" else set()
        if rows := list(rows_of([each for each in command.params if each.name not in shared], context)):
            yield table(rows) + "\nIt also takes options of `leveret train`.\n" * bool(shared)
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from command_sections(f"{path} {name}", subcommand)


def page():
    context = click.Context(leveret)
    sections = [
        section
        for name in leveret.list_commands(context)
        for section in command_sections(f"leveret {name}", leveret.get_command(context, name))
    ]
    python_only = [
        (f"{option.name}={option.default!r}", option.help) for option in OF_TRAIN if option.topic is None
    ]
    ending = "## In Python only\n\nMost of these are how `leveret vw` differs from `leveret train`.\n\n"
    return "\n".join([INTRODUCTION, *sections, ending + table(python_only)])


if __name__ == "__main__":
    PAGE.write_text(page())
