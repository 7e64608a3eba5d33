"""`leveret label`: interactive active learning, or its simulation."""

import contextlib
import sys

import click

from leveret.data.streams import STDIN, check_files_exist
from leveret.errors import SettingsError
from leveret.io.atomic import check_outputs
from leveret.online.active.answers import AnswerFile, create_answer_format
from leveret.online.active.learner import ActiveLearner
from leveret.online.active.session import LabelingSession
from leveret.online.loading import load_model
from leveret.online.model import Model
from leveret.online.tasks.active_learning import validate_active_learning_config

_SKIP, _UNDO, _QUIT = "", ":u", ":q"
_DEFAULT_POOL_SIZE = 100_000
_MAX_DISPLAYED_CHARACTERS = 3000
_MAX_DISPLAYED_CLASSES = 30


@click.command()
@click.argument("model_path", metavar="MODEL")
@click.argument("data")
@click.option("-o", "--output", metavar="MODEL", help="Save the model, trained on all answers, to this file.")
@click.option(
    "--answers", metavar="FILE", help="Append the answers to this file; by default DATA.answers.vw or .jsonl."
)
@click.option("--count", type=click.IntRange(1), help="Stop after this many answers.")
@click.option(
    "--pool",
    type=click.IntRange(1),
    help=f"Maximum number of examples to select from.  [default: {_DEFAULT_POOL_SIZE}]",
)
@click.option(
    "--simulate",
    type=click.FloatRange(0, 1, min_open=True),
    metavar="SHARE",
    help="Do not prompt; query this fraction of the labels in DATA.",
)
def command(
    model_path: str,
    data: str,
    output: str | None,
    answers: str | None,
    count: int | None,
    pool: int | None,
    simulate: float | None,
) -> None:
    """Label the examples that a model is most uncertain about.

    DATA holds unlabeled examples. Each answer is written to disk before the next prompt, and a later session
    resumes from the answer file.
    """
    model = load_model(model_path)
    validate_active_learning_config(model.learner.config)
    assert isinstance(model, Model)  # the validation rejects a policy
    if simulate:
        if answers or count or pool:
            raise SettingsError("`answers`, `count` and `pool` are not supported with `simulate`")
        check_outputs([output], [data])
        example_count, query_count, loss = ActiveLearner(model, simulate).simulate(data)
        click.echo(f"queried {query_count:,} of {example_count:,} labels; progressive loss {loss:.4g}")
    else:
        if data == STDIN:
            raise SettingsError("DATA must be a file, because the answers are read from standard input")
        check_files_exist([data])
        answers = answers or f"{data}.answers{create_answer_format(model, data).suffix}"
        check_outputs([output, answers], [data, model_path])
        with contextlib.closing(AnswerFile(answers)) as answer_file:
            session = LabelingSession(model, data, answer_file, pool or _DEFAULT_POOL_SIZE)
            with contextlib.suppress(KeyboardInterrupt):
                _run_session(session, count or sys.maxsize)
            click.echo(
                f"\nanswers in {answers}: {session.answer_count:,}; examples left: {session.pending_count:,}"
            )
        model = session.model
    if output:
        model.save(output)
        click.echo(f"saved {output}")


def _run_session(session: LabelingSession, max_answers: int) -> None:
    class_names = _get_class_names(session.model)
    ellipsis = ", ..." if len(class_names) > _MAX_DISPLAYED_CLASSES else ""
    _print_sanitized(f"Classes: {', '.join(class_names[:_MAX_DISPLAYED_CLASSES])}{ellipsis}")
    click.echo(f"Enter a class or a unique prefix. An empty line skips, {_UNDO} undoes, {_QUIT} quits.")
    initial_answer_count = session.answer_count
    undone_index = None
    while session.pending_count and session.answer_count - initial_answer_count < max_answers:
        index = session.select_example() if undone_index is None else undone_index
        undone_index = None
        text = session.format_example(index)
        ellipsis = " ..." if len(text) > _MAX_DISPLAYED_CHARACTERS else ""
        _print_sanitized(f"\n{text[:_MAX_DISPLAYED_CHARACTERS]}{ellipsis}")
        response = _read_response(f"label {session.answer_count + 1}: ", class_names)
        if response == _QUIT:
            return
        if response == _UNDO:
            undone_index = session.undo_answer()
            click.echo("This session has no answer to undo." if undone_index is None else "Undone.")
        elif response == _SKIP:
            session.skip_example(index)
        else:
            session.add_answer(index, response)


def _read_response(prompt: str, class_names: list[str]) -> str:
    """Prompt until the input identifies a class or is a command. The end of the input quits."""
    while True:
        click.echo(prompt, nl=False)
        line = sys.stdin.readline()
        response = line.strip() if line else _QUIT
        if response in (*class_names, _SKIP, _UNDO, _QUIT):
            return response
        matches = [
            name for name in class_names if name.lower().startswith(response.lower()) and not name.isdigit()
        ]
        if len(matches) == 1:
            return matches[0]
        if matches:
            _print_sanitized(f"Ambiguous prefix: it matches {', '.join(matches[:_MAX_DISPLAYED_CLASSES])}.")
        else:
            click.echo("Unknown class.")


def _get_class_names(model: Model) -> list[str]:
    """Vowpal Wabbit's default learner has no classes; its two labels are the ends of its prediction range."""
    if model.settings.classes:
        return list(model.settings.classes)
    return [f"{limit + 0:g}" for limit in model.learner.scorer.arrays["limits"]]  # adding 0 turns -0 into 0


def _print_sanitized(text: str) -> None:
    """Replace control characters, so that data cannot inject terminal escape sequences."""
    click.echo("".join(map(_sanitize_character, text)))


def _sanitize_character(character: str) -> str:
    if character.isprintable() or character == "\n":
        return character
    return " " if character.isspace() else "?"
