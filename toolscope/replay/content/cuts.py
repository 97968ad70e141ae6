"""Runs a user's own cut, a function or a program, in another process. One that fails or hangs changes nothing."""

from __future__ import annotations

import inspect
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from toolscope.errors import ToolscopeError

_LOAD_SECONDS = 120
# Each of these costs a wait or a new process, so after this many in a row the cut is given up.
_MOST_STOPS = 3
_REASON_CHARS = 200

# Gives the results that the context still holds. Listing them takes time, and most cuts do not ask.
Earlier = Callable[[], list[str]]


class CutFailed(Exception):
    """The message says how."""


class _Stopped(CutFailed):
    """It hung, or its process died."""


class OwnCut:
    def __init__(self, seconds: float) -> None:
        self._seconds, self._stops = seconds, 0

    def __call__(self, text: str, tool: str, arguments: dict[str, Any], earlier: Earlier) -> str:
        """Raises `CutFailed`."""
        if self._stops >= _MOST_STOPS:
            raise CutFailed(f"it was given up after it hung or died {_MOST_STOPS} times in a row")
        stops, self._stops = self._stops, 0
        try:
            return self._run(text, tool, arguments, earlier)
        except _Stopped:
            self._stops = stops + 1
            raise

    def close(self) -> None:
        pass

    def _run(self, text: str, tool: str, arguments: dict[str, Any], earlier: Earlier) -> str:
        raise NotImplementedError

    def _hung(self) -> _Stopped:
        return _Stopped(f"it took over {self._seconds:g} seconds")


class PipeCut(OwnCut):
    """A shell command that reads a result, with the tool's name in `TOOLSCOPE_TOOL`, and prints the cut one."""

    def __init__(self, command: str, seconds: float) -> None:
        if not command:
            raise ToolscopeError("Write pipe=COMMAND, and put the whole policy in quotes.")
        super().__init__(seconds)
        self._command = command

    def _run(self, text: str, tool: str, arguments: dict[str, Any], earlier: Earlier) -> str:
        with subprocess.Popen(
            self._command,
            shell=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, "TOOLSCOPE_TOOL": tool.encode(errors="replace").decode().replace("\0", "")},
            start_new_session=True,
        ) as process:
            try:
                printed, complaint = process.communicate(text.encode(errors="replace"), self._seconds)
            except subprocess.TimeoutExpired:
                raise self._hung() from None
            finally:
                if process.returncode is None and sys.platform != "win32":
                    os.killpg(process.pid, signal.SIGKILL)  # the shell's children too
                process.kill()
        if process.returncode:
            said = complaint.decode(errors="replace").strip()[-_REASON_CHARS:]
            raise CutFailed(f"it exited with {process.returncode}" + (f": {said}" if said else ""))
        return printed.decode(errors="replace")


class FunctionCut(OwnCut):
    """`function(result, tool, arguments)`, or with a fourth parameter for the results that the context holds."""

    def __init__(self, spec: str, seconds: float) -> None:
        super().__init__(seconds)
        self._file, _, self._name = spec.rpartition(":")
        if not self._file or not self._name.isidentifier():
            raise ToolscopeError(f"Cannot read rewrite={spec}. Write rewrite=FILE.py:FUNCTION.")
        self._start()

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._channel.close()

    def _start(self) -> None:
        spawning = multiprocessing.get_context("spawn")
        self._channel, theirs = spawning.Pipe()
        self._process = spawning.Process(target=_serve, args=(self._file, self._name, theirs), daemon=True)
        self._process.start()
        theirs.close()
        try:
            self._takes_earlier = self._answer(_LOAD_SECONDS)
        except CutFailed as error:
            self.close()
            raise ToolscopeError(f"Cannot load {self._name} from {self._file}: {error}.") from None

    def _run(self, text: str, tool: str, arguments: dict[str, Any], earlier: Earlier) -> str:
        if not self._process.is_alive():
            self._start()
        self._channel.send((text, tool, arguments, *([earlier()] if self._takes_earlier else [])))
        return str(self._answer(self._seconds))

    def _answer(self, seconds: float) -> object:
        try:
            answer = self._channel.recv() if self._channel.poll(seconds) else self._hung()
        except (EOFError, OSError):
            answer = _Stopped("its process died")
        if isinstance(answer, _Stopped):
            self.close()
        if isinstance(answer, CutFailed):
            raise answer
        return answer


def _serve(file: str, name: str, channel: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command takes Ctrl-C, and then kills us
    os.dup2(2, 1)  # what the function prints must not get into the command's JSON
    sys.path.insert(0, str(Path(file).absolute().parent))
    try:
        function = runpy.run_path(file).get(name)
        if not callable(function):
            raise LookupError("the file has no such function")
        takes_earlier = len(inspect.signature(function).parameters) > 3
        inspect.signature(function).bind(*range(3 + takes_earlier))
    except (Exception, SystemExit) as error:
        return channel.send(_failure(error))
    channel.send(takes_earlier)
    while True:
        given = channel.recv()
        try:
            text = function(*given)
            channel.send(str(text) if isinstance(text, str) else CutFailed("it returned no string"))
        except (Exception, SystemExit) as error:
            channel.send(_failure(error))


def _failure(error: BaseException) -> CutFailed:
    return CutFailed(f"{type(error).__name__}: {error}"[:_REASON_CHARS])
