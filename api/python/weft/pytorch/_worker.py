"""Background threads that exist only while they have work, and end before Python does."""

import atexit
import logging
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable

from weft import _handle

log = logging.getLogger("weft")
_IDLE = 5.0
_PATIENCE_AT_EXIT = 10.0
_TURN = 0.1  # How long one future's callbacks may hold up the next future.
_workers: "weakref.WeakSet[Worker]" = weakref.WeakSet()


class Worker:
    """Runs jobs one at a time, in order."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._patience = _IDLE
        _workers.add(self)

    def submit(self, job: Callable[[], None]) -> None:
        with self._lock:
            if self._thread is None:
                thread = threading.Thread(target=self._run, name=self._name, daemon=True)
                thread.start()
                self._thread = thread
            self._jobs.put(job)

    def retire(self) -> threading.Thread | None:
        """Its thread, if it has one, ends as soon as it has no job."""
        with self._lock:
            self._patience = 0
            self._jobs.put(None)
            return self._thread

    def _run(self) -> None:
        with self._lock:  # Until submit has recorded this thread.
            pass
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        try:
            job = self._jobs.get(timeout=self._patience)
        except queue.Empty:
            job = None
        if job is None:
            with self._lock:
                if self._jobs.empty():
                    self._thread = None
                    return False
            return True
        try:
            job()
        except Exception:
            log.exception("weft: a job of %s failed", self._name)
        return True


class Completer:
    """Completes futures in order, but passes one whose callbacks are slow.

    A callback may be waiting for a later future. So the thread that waits for calls, and applies
    their timeouts, runs no callbacks, and it leaves a busy thread behind for a new one.
    """

    def __init__(self) -> None:
        self._waiter, self._runner = Worker("weft-futures"), Worker("weft-callbacks")
        self._local = threading.local()

    def is_current(self) -> bool:
        """Whether the caller is one of its callbacks."""
        return hasattr(self._local, "runs_callbacks")

    def submit(self, wait: Callable[[], None], complete: Callable[[], None]) -> None:
        done = threading.Event()

        def run() -> None:
            self._local.runs_callbacks = True
            try:
                complete()
            finally:
                done.set()

        def hand_over() -> None:
            wait()
            try:
                self._runner.submit(run)
            except RuntimeError:  # Python starts no thread as it ends.
                run()
            if not done.wait(_TURN):
                self._runner.retire()
                self._runner = Worker("weft-callbacks")

        self._waiter.submit(hand_over)


@atexit.register
def _stop_all() -> None:
    """A daemon thread that is inside PyTorch as Python ends would abort the process."""
    _handle.drain_all()
    deadline = time.monotonic() + _PATIENCE_AT_EXIT
    # One worker's last job may start another's thread.
    while time.monotonic() < deadline and (
        threads := [thread for worker in list(_workers) if (thread := worker.retire())]
    ):
        for thread in threads:
            thread.join(deadline - time.monotonic())


os.register_at_fork(after_in_child=_workers.clear)
