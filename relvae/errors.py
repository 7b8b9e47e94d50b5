"""The errors that the command line prints without a traceback."""

import difflib
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

TORCH_ON_DETERMINISM = ("does not have a deterministic implementation", "non-deterministic algorithm")

_collectors: list[list[str]] = []


class InputError(ValueError):
    """Something the user gave is wrong. The message names the cause and the fix."""


class RunError(RuntimeError):
    """Valid work could not be completed."""


class Stopped(RunError):
    """Work ended early and is saved. The same call again goes on with it."""


class Notice(UserWarning):
    """Work goes on, but not quite as asked."""


class Diverged(ArithmeticError):
    """Training has reached a value that is not finite."""


def notice(message: str) -> None:
    for messages in _collectors:
        messages.append(message)
    warnings.warn(message, Notice, stacklevel=2)


def for_the_user(warning: Warning | str) -> str | None:
    """A warning's text, if the user can act on it. Most of the libraries' are about our use of them."""
    if isinstance(warning, Notice):
        return str(warning)
    if any(words in str(warning) for words in TORCH_ON_DETERMINISM):
        cause = str(warning).partition(", but you set")[0].partition(". ")[0]
        return f"this run may not repeat bit for bit on a GPU, since torch says: {cause}."
    return None


@contextmanager
def collected_notices() -> Iterator[list[str]]:
    """A list that gains each notice that is given meanwhile. The user still sees them."""
    messages: list[str] = []
    _collectors.append(messages)
    try:
        yield messages
    finally:
        _collectors.pop()


def last_line(error: str) -> str:
    """An error's last line, which in a traceback is the exception and its message."""
    return error.strip().rpartition("\n")[2]


def suggest(given: object, known: Iterable[object]) -> str:
    """The nearest of the known names as a question, or else all of them."""
    names = {str(name).lower(): str(name) for name in known}
    close = difflib.get_close_matches(str(given).lower(), names, n=1)
    return f"did you mean '{names[close[0]]}'?" if close else f"choose from {', '.join(names.values())}"


def check_format(what: object, version: object, supported: int) -> None:
    if not isinstance(version, int):
        raise InputError(f"{what} has no format version, so relvae did not write it.")
    if version > supported:
        raise InputError(f"{what} has format version {version}, and relvae reads up to {supported}. Upgrade relvae.")
