"""Connects the caller's terminal, or its pipes, to a command in a container."""

import contextlib
import os
import signal
import socket
import sys
import termios
import threading
import tty
from collections.abc import Iterator
from typing import Any

from docker.utils.socket import STDERR, frames_iter


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def attach(api: Any, execution: str) -> None:
    interactive = is_interactive()
    connection = api.exec_start(execution, socket=True, tty=interactive)
    _raw(connection).settimeout(None)
    threading.Thread(target=_forward_input, args=(_raw(connection),), daemon=True).start()
    with _raw_terminal(api, execution) if interactive else contextlib.nullcontext():
        for stream, data in frames_iter(connection, interactive):
            sink = sys.stderr.buffer if stream == STDERR else sys.stdout.buffer
            sink.write(data)
            sink.flush()
    close(connection)


def close(connection: Any) -> None:
    response = getattr(connection, "_response", None)
    with contextlib.suppress(OSError):
        _raw(connection).shutdown(socket.SHUT_RDWR)
    (connection if response is None else response).close()


def _raw(connection: Any) -> Any:
    return getattr(connection, "_sock", connection)


def _forward_input(connection: Any) -> None:
    with contextlib.suppress(OSError):
        while data := os.read(sys.stdin.fileno(), 4096):
            connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)


@contextlib.contextmanager
def _raw_terminal(api: Any, execution: str) -> Iterator[None]:
    def resize(*_: object) -> None:
        with contextlib.suppress(OSError):  # the command can be over already
            size = os.get_terminal_size()
            api.exec_resize(execution, height=size.lines, width=size.columns)

    saved = termios.tcgetattr(sys.stdin)
    previous = signal.signal(signal.SIGWINCH, resize)
    try:
        tty.setraw(sys.stdin, termios.TCSANOW)
        resize()
        yield
    finally:
        signal.signal(signal.SIGWINCH, previous)
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, saved)
