"""Leaving the caller's process as it was, whatever the libraries that we import and start do to it."""

import logging
import os
import random
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


@contextmanager
def preserved() -> Iterator[None]:
    """Puts back the environment, the signal handlers, the logging set-up and the global random generators."""
    with environment({}), _signal_handlers(), _logging(), _generators():
        yield


@contextmanager
def environment(settings: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def log_level(name: str, level: int) -> Iterator[None]:
    logger = logging.getLogger(name)
    before = logger.level
    logger.setLevel(level)
    try:
        yield
    finally:
        logger.setLevel(before)


def hears_signals() -> bool:
    """Whether this is the main thread, which alone can handle signals."""
    return threading.current_thread() is threading.main_thread()


@contextmanager
def _signal_handlers() -> Iterator[None]:
    handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            if handler is not None and signal.getsignal(number) != handler and hears_signals():
                signal.signal(number, handler)


@contextmanager
def _logging() -> Iterator[None]:
    """Puts back the logging set-up and the exception hook, which importing Ray and MLflow replaces."""
    named = list(logging.root.manager.loggerDict.values())
    loggers = [logging.root, *(one for one in named if isinstance(one, logging.Logger))]
    states = [{"handlers": list(one.handlers), "propagate": one.propagate, "disabled": one.disabled} for one in loggers]
    levels = [one.level for one in loggers]
    factory = logging.getLogRecordFactory()
    hook = sys.excepthook
    try:
        yield
    finally:
        for logger, state, level in zip(loggers, states, levels, strict=True):
            vars(logger).update(state)
            if logger.level != level:
                logger.setLevel(level)
        logging.setLogRecordFactory(factory)
        sys.excepthook = hook


@contextmanager
def _generators() -> Iterator[None]:
    """Puts back the random generators of Python, and of NumPy and torch if they are imported."""
    numpy = sys.modules.get("numpy")
    torch = sys.modules.get("torch")
    python_state = random.getstate()
    numpy_state = numpy.random.get_state() if numpy else None
    torch_state = torch.get_rng_state() if torch else None
    try:
        yield
    finally:
        random.setstate(python_state)
        if numpy:
            numpy.random.set_state(numpy_state)
        if torch:
            torch.set_rng_state(torch_state)
