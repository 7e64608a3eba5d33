"""`leveret help`: one page for each group of options that `train` and `topics train` omit from their own help."""

from typing import NamedTuple

import click

from leveret.cli.main import COMMANDS, load_command
from leveret.cli.parameters import get_help_records, group_by_help_topic


class _HelpPage(NamedTuple):
    title: str
    options: list[click.Option]


def _collect_pages() -> dict[str, _HelpPage]:
    pages = {
        topic: _HelpPage(f"Options of `leveret train` for {topic}", options)
        for topic, options in group_by_help_topic(load_command("train")).items()
        if topic
    }
    topics_group = load_command("topics")
    assert isinstance(topics_group, click.Group)
    options = group_by_help_topic(topics_group.commands["train"])["topics"]
    return pages | {"topics": _HelpPage("Options of `leveret topics train`", options)}


_PAGES = _collect_pages()
TOPICS = list(_PAGES)


@click.command()
@click.argument(
    "topic", type=click.Choice([*dict.fromkeys([*TOPICS, *COMMANDS])]), required=False, metavar="[TOPIC]"
)
@click.pass_context
def command(context: click.Context, topic: str | None) -> None:
    """List more options of train and topics train, by topic, or show a command's help."""
    if topic is None:
        click.echo(f"{context.find_root().get_help()}\n\nTopics of `leveret help`: {', '.join(TOPICS)}")
    elif page := _PAGES.get(topic):
        formatter = context.make_formatter()
        with formatter.section(page.title):
            formatter.write_dl(get_help_records(page.options, context))
        click.echo(formatter.getvalue().rstrip())
    else:
        load_command(topic).main(["--help"], f"leveret {topic}", standalone_mode=False)
