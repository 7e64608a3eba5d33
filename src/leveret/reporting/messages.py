"""Translation of option references in messages into command-line flags.

Library code refers to an option by its Python name in backticks, optionally with a Python literal:
"`errors=2` requires `reduction='tournament'`". Python callers see that text. A command prints
"--errors 2 requires --reduction tournament".
"""

import ast
import re
import shlex
import sys
from collections.abc import Mapping

# Maps "name" to its flag. A key "name=literal", with the literal as `repr` writes it, gives the complete
# replacement for that one value and takes precedence: {"shuffle=False": "--no-shuffle"}.
type FlagMapping = Mapping[str, str]

_STRING_LITERAL = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*["]"""
# The first alternative consumes quoted user text. The word boundaries exclude apostrophes.
_QUOTED_TEXT_OR_REFERENCE = (
    rf"(?<!\w)b?(?:{_STRING_LITERAL})(?!\w)"
    rf"""|`(?P<name>\w+)(?:=(?P<literal>(?:{_STRING_LITERAL}|[^`'"\n])+))?`"""
)

# Not a context variable: reader and server threads print messages too.
_command_flags: FlagMapping = {}


def set_command_flags(flags: FlagMapping) -> None:
    """Set the flags of the running command, which `format_message` uses by default."""
    global _command_flags
    _command_flags = flags


def format_message(message: str, flags: FlagMapping | None = None) -> str:
    """Replace the option references in `message` with `flags`, by default those of the running command.

    True gives the bare flag and a sequence the repeated flag. False gives the negated flag if there is one.
    Otherwise False, None and an empty sequence give "no --flag". Quoted text and references to options
    without a flag are unchanged.
    """
    mapping = _command_flags if flags is None else flags
    if not mapping or "`" not in message:
        return message

    def replace_reference(match: re.Match[str]) -> str:
        if match["name"] is None:
            return match[0]
        return _format_reference(match["name"], match["literal"], mapping) or match[0]

    return re.sub(_QUOTED_TEXT_OR_REFERENCE, replace_reference, message)


def print_warning(warning: object) -> None:
    """Print `warning` on standard error, with the flags of the running command."""
    print(f"warning: {format_message(str(warning))}", file=sys.stderr, flush=True)


def _format_reference(name: str, literal: str | None, flags: FlagMapping) -> str | None:
    flag = flags.get(name)
    if literal is None:
        return flag
    try:
        value = ast.literal_eval(literal)
    except ValueError, SyntaxError, TypeError:  # nan, inf, or a placeholder such as N
        return flag and f"{flag} {literal}"
    if replacement := flags.get(f"{name}={value!r}"):
        return replacement
    if flag is None or value is True:
        return flag
    if value is None or value is False or value in ((), []):
        return f"no {flag}"
    items = value if isinstance(value, list | tuple) else [value]
    return " ".join(f"{flag} {_quote_argument(str(item))}" for item in items)


def _quote_argument(text: str) -> str:
    """Quote for a shell. Control characters stay escaped, so that data cannot control the terminal."""
    return shlex.quote(text) if text.isprintable() else repr(text)
