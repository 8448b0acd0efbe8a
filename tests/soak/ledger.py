"""What became of each request to one server, by the client's account and by the server's."""

import re
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass

from soak.answers import Incomplete, error_of

QUEUE_FULL = "the queue is full"
UNLOADED = "send the request again"
LOG_LINE = re.compile(r"^\S+ (\w+): (?:\[(\S+)\] )?(.*)$", re.MULTILINE)


@dataclass
class Entry:
    """What the server must have logged and counted for a request."""

    refusal: int | None = None
    finished: int = 0
    # If it was broken off, the client cannot tell how far the server got.
    unknown: int = 0
    is_broken_off: bool = False


class Ledger:
    """Any thread may record. The clients must be still while it is reconciled."""

    def __init__(self, target, report):
        self.target = target
        self.outcomes = Counter()
        self.kinds = Counter()  # Of the requests that went as they were meant to.
        self.model_loads = 0
        self._report = report
        self._lock = threading.Lock()
        self._entries = {}
        self._log_bytes_read = 0
        self._finished = 0
        self._unknown = 0

    def record(self, request, reply):
        """Judges a reply, and returns whether it is a whole answer."""
        try:
            error = error_of(reply)
        except Incomplete as cause:
            self.record_lost(request, cause)
            return False
        refusal = None if reply.status == 200 else reply.status
        is_overload = reply.status in (429, 503)
        if is_overload and not reply.headers.get("Retry-After", "").isdigit():
            self._report.fail("overload", f"{self._name(request)} has no Retry-After: {error}")
        if error is None and reply.status in request.statuses:
            entry = Entry(finished=request.sequences, unknown=int(request.may_prefill))
            self._add(request, "answered", entry, as_meant=True)
            return True
        if is_overload and QUEUE_FULL in error:
            self._add(request, "refused for overload", Entry(refusal))
        elif self.target.swaps and (is_overload or not refusal) and UNLOADED in (error or ""):
            self.record_broken_off(request, "ended by an unload")
        elif refusal in request.statuses:
            as_meant = 200 not in request.statuses
            self._add(request, "refused as documented", Entry(refusal), as_meant)
        else:
            self.record_lost(request, f"it got {reply.status}: {error or reply.data[:200]}")
        return False

    def record_broken_off(self, request, outcome, as_meant=False):
        entry = Entry(unknown=request.sequences + request.may_prefill, is_broken_off=True)
        self._add(request, outcome, entry, as_meant)

    def record_lost(self, request, cause):
        self._report.fail("requests", f"{self._name(request)}: {cause}")
        self.record_broken_off(request, "lost")

    def reconcile_log(self):
        """Holds each request since the last call against the lines that carry its id."""
        logged = defaultdict(Entry)
        for level, request_id, text in self._new_log_lines():
            if level == "error":
                self._report.fail("counts", f"{self.target.name} logged an error: {text}")
            elif refused := re.match(r"answered .* with (\d+)$", text):
                logged[request_id].refusal = int(refused[1])
            elif decided := re.match(r"(\d+) decisions in ", text):
                logged[request_id].finished += int(decided[1])
            elif re.match(r"\d+ tokens cached, ", text):
                logged[request_id].finished += 1
            elif text.startswith("loading "):
                self.model_loads += 1
        for request_id, entry in self._entries.items():
            told = logged[request_id]
            if entry.is_broken_off:
                agrees = told.finished <= entry.unknown
            else:
                agrees = (told.refusal, told.finished) == (entry.refusal, entry.finished)
            if not agrees:
                self._report.fail("counts", f"{request_id}: the client has {entry}, the log {told}")
        self._entries.clear()

    def reconcile_counters(self, counters):
        """For `requests` in /status, of a model that has been loaded from the start."""
        ended = counters["finished"] + counters["cancelled"]
        if (
            counters["failed"]
            or counters["finished"] < self._finished
            or ended > self._finished + self._unknown
        ):
            self._report.fail("counts", f"{self.describe_counts()}, but /status has {counters}")

    def describe_counts(self):
        return f"clients got {self._finished} sequences and broke off up to {self._unknown}"

    def _name(self, request):
        return f"{request.id} ({request.kind}, {self.target.name})"

    def _add(self, request, outcome, entry, as_meant=False):
        with self._lock:
            self.outcomes[outcome] += 1
            self.kinds[request.kind] += as_meant
            self._entries[request.id] = entry
            self._finished += entry.finished
            self._unknown += entry.unknown

    def _new_log_lines(self):
        with self.target.server.log_path.open("rb") as log:
            log.seek(self._log_bytes_read)
            whole_lines = log.read().rpartition(b"\n")[0]
        self._log_bytes_read += len(whole_lines)
        return LOG_LINE.findall(whole_lines.decode())
