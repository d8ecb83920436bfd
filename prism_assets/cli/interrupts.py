"""Ctrl-C stops a command, whatever becomes of the exception that the signal handler raises.

Native code can replace that exception with another or discard it, and Dagster drops a signal that
arrives after a run's last step. The interpreter writes each signal to its wakeup socket regardless.
"""

import logging
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}  # Dagster handles both alike

_reader: socket.socket | None = None


@contextmanager
def record_interrupts() -> Iterator[None]:
    """Record the signals that arrive within the block, for `is_interrupted`."""
    global _reader
    reader, writer = socket.socketpair()
    with reader, writer:
        reader.setblocking(False)
        writer.setblocking(False)
        previous_descriptor = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
        _reader = reader
        try:
            with _silence_after_interrupt(), convert_to_interrupt():
                yield
        finally:
            _reader = None
            signal.set_wakeup_fd(previous_descriptor)


def is_interrupted() -> bool:
    with suppress(BlockingIOError):  # no signal has arrived
        return _reader is not None and not STOP_SIGNALS.isdisjoint(
            _reader.recv(4096, socket.MSG_PEEK)
        )
    return False


@contextmanager
def convert_to_interrupt() -> Iterator[None]:
    """Raise KeyboardInterrupt in place of any error that follows a recorded signal."""
    try:
        yield
    except SystemExit:
        raise
    except BaseException:  # a panic in Polars is no Exception
        if is_interrupted():
            raise KeyboardInterrupt from None
        raise


@contextmanager
def _silence_after_interrupt() -> Iterator[None]:
    """Finalizers and SQLAlchemy's pool would print the interrupt's traceback."""
    previous_hook, handler = sys.unraisablehook, logging.lastResort or logging.NullHandler()

    def is_shown(_: object) -> bool:
        return not is_interrupted()

    sys.unraisablehook = lambda event: previous_hook(event) if is_shown(event) else None
    handler.addFilter(is_shown)
    try:
        yield
    finally:
        handler.removeFilter(is_shown)
        sys.unraisablehook = previous_hook
