"""Asks a server for /health, throughout."""

import threading
import time

from soak.wire import BROKEN, Request, exchange

INTERVAL = 0.25


class HealthWatch:
    def __init__(self, target, patience, report):
        self.seconds = []  # Of each check.
        self._target = target
        self._patience = patience
        self._report = report
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def _watch(self):
        while not self._stop.wait(INTERVAL):
            started = time.monotonic()
            try:
                outcome = exchange(self._target.server.port, Request("health", "/health")).status
            except BROKEN as cause:
                outcome = repr(cause)
            self.seconds.append(time.monotonic() - started)
            if outcome != 200 or self.seconds[-1] > self._patience:
                self._report.fail(
                    "health", f"{self._target.name} gave {outcome} after {self.seconds[-1]:.1f} s"
                )
