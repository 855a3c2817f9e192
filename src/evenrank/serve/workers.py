"""Running the service in one process, or in several that take turns at one port."""

import gc
import multiprocessing
import os
import shutil
import signal
import socket
import tempfile
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

from evenrank.errors import InputError
from evenrank.options import Option
from evenrank.progress import hearing_compiles
from evenrank.serve import server
from evenrank.serve.settings import ServiceSettings

_MEMORY_FOLDER = "/dev/shm"
_SECONDS_BETWEEN_STARTS = 5


def run_alone(settings: ServiceSettings, listen: Callable[[], socket.socket]) -> None:
    """Serve from this process."""
    from evenrank.serve.app import create_app
    from evenrank.serve.service import Service

    with _telling_of_compiles(settings):
        app = create_app(service := Service(settings))
    with listen() as listener:
        settings.say(f"Serving {service} on {server.url(listener)}")
        server.run(app, listener)


def run_workers(settings: ServiceSettings, listen: Callable[[], socket.socket], count: int) -> None:
    """Keep so many workers serving until a signal comes. This process holds only the port."""
    parent = _MEMORY_FOLDER if os.access(_MEMORY_FOLDER, os.W_OK) else None
    workers: list[_Worker] = []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory("", "evenrank-", parent)))
        stack.callback(_stop, workers)
        workers.extend(_Worker(settings, folder) for _ in range(count))
        policies = [worker.ready() for worker in workers][0]  # noqa: RUF015  All must be ready.
        listener = stack.enter_context(listen())
        for worker in workers:
            worker.serve(listener)
        settings.say(f"Serving {policies} with {count} workers on {server.url(listener)}")
        while True:
            patience = _SECONDS_BETWEEN_STARTS if len(workers) < count else None
            ended = wait([worker.process.sentinel for worker in workers], patience)
            for worker in [each for each in workers if each.process.sentinel in ended]:
                workers.remove(worker)
                (process := worker.process).join()
                settings.say(f"Worker {process.pid} ended with status {process.exitcode}.")
            try:
                while len(workers) < count:
                    _add_worker(workers, settings, folder, listener)
            except InputError as error:
                settings.say(f"No other could start: {error.worded(Option.on_command_line)}")
            if not workers:  # Callers would wait for ever at a port that nobody answers.
                raise InputError("No worker is left, so the service has stopped.")


def _telling_of_compiles(settings: ServiceSettings) -> AbstractContextManager[None]:
    """Say once why the port is not yet open."""
    told = False

    def tell(_: bool) -> None:
        nonlocal told
        if not told:
            settings.say("Compiling kernels before the port opens. `evenrank warm` does it ahead.")
        told = True

    return hearing_compiles(tell)


def _add_worker(
    workers: list["_Worker"], settings: ServiceSettings, folder: Path, listener: socket.socket
) -> None:
    worker = _Worker(settings, folder)
    workers.append(worker)  # A signal stops it too, while it starts.
    try:
        worker.ready()
    except InputError:
        _stop([workers.pop()])
        raise
    worker.serve(listener)
    settings.say(f"Worker {worker.process.pid} has taken its place.")


def _stop(workers: list["_Worker"]) -> None:
    for worker in workers:
        worker.process.terminate()
    for worker in workers:
        worker.process.join(2 * server.SECONDS_TO_FINISH)
        worker.process.kill()


class _Worker:
    """A new interpreter, since Polars and threads do not survive a fork."""

    def __init__(self, settings: ServiceSettings, folder: Path) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self.process = context.Process(target=_work, args=(settings, folder, theirs))
        self.process.start()
        theirs.close()

    def ready(self) -> str:
        """Wait until its kernels are warm, and name its policies."""
        try:
            outcome: str | InputError = self._pipe.recv()
        except EOFError:
            outcome = InputError("A worker ended while it was starting. Is there enough memory?")
        if isinstance(outcome, InputError):
            raise outcome
        return outcome

    def serve(self, listener: socket.socket) -> None:
        """Hand it the port. If it has just died, its sentinel says so."""
        with suppress(BrokenPipeError):
            self._pipe.send(listener)


def _work(settings: ServiceSettings, folder: Path, pipe: Connection) -> None:
    gc.set_threshold(200_000)
    threading.Thread(target=_end_with_parent, args=[folder], daemon=True).start()
    with suppress(KeyboardInterrupt, EOFError):
        from evenrank.serve.app import create_app
        from evenrank.serve.service import Service
        from evenrank.serve.sharing import SharedFolder

        try:
            with _telling_of_compiles(settings):
                app = create_app(service := Service(settings, SharedFolder(folder)))
        except (InputError, OSError) as error:
            pipe.send(error if isinstance(error, InputError) else InputError(str(error)))
            return
        pipe.send(str(service))
        server.run(app, pipe.recv())


def _end_with_parent(folder: Path) -> None:
    """A parent that was killed can neither stop its workers nor tidy up."""
    if parent := multiprocessing.parent_process():
        parent.join()
        shutil.rmtree(folder, ignore_errors=True)
        os.kill(os.getpid(), signal.SIGTERM)
