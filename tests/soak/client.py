"""One client, and its good and bad manners."""

import itertools
import json
import random
import time
from contextlib import contextmanager
from functools import partial

from soak import workload
from soak.answers import is_stream
from soak.servers import CLIENT_TIMEOUT
from soak.wire import BROKEN, Connection, Reply, Request

RUSH_INTERVAL = 12  # This often, all clients ask at once.
FAVOURITES_INTERVAL = 5  # This often, another of the router's models comes into fashion.

# In a long run each must go as it was meant to at least once.
KINDS = (
    *("chat", "choices", "tool call", "schema", "Responses", "Anthropic", "completions"),
    *("/completion", "systemone", "controlled", "control", "slot save", "slot restore"),
    *("slot erase", "/tokenize", "/detokenize", "/apply-template", "/v1/messages/count_tokens"),
    *("/v1/responses/input_tokens", "GET /status", "GET /metrics", "GET /props", "GET /slots"),
    *("GET /cache", "GET /v1/models", "GET /", "/models/load", "/models/unload", "/models/reload"),
    *("large body", "large chunks", "large gzip", "large headers", "long prompt", "broken JSON"),
    *("dropped", "slow reader", "deaf reader", "stalled body", "stalled headers"),
)


class Client:
    """It has one request open at a time, apart from a control and the readers that it left deaf."""

    def __init__(self, number, seed, ledgers, answers):
        self._chance = random.Random(f"{seed}/{number}")
        self._ids = (f"soak-{number}-{count}" for count in itertools.count())
        self._ledgers = ledgers
        self._answers = answers
        self._talk = talk = workload.Conversation(self._chance)
        self._deaf = []
        self._weights = {
            self._converse: 16,
            partial(self._ask, talk.choices): 2,
            partial(self._ask, talk.tool_call): 4,
            partial(self._ask, talk.schema): 4,
            partial(self._ask, talk.responses): 7,
            partial(self._ask, talk.anthropic): 7,
            partial(self._ask, talk.completions): 5,
            partial(self._ask, talk.completion): 5,
            partial(self._ask, talk.decisions): 5,
            partial(self._ask, talk.text_tools): 8,
            self._control: 2,
            self._use_slot: 6,
            self._look_around: 5,
            self._order_swap: 3,
            self._send_bad_request: 8,
            self._drop: 6,
            self._read_slowly: 1.5,
            self._stop_reading: 1,
            self._stall: 3,
        }

    def run(self, started, pause, stop):
        """Until the event `stop` is set, with `pause` seconds between requests on average."""
        while not stop.is_set():
            ledger = self._chance.choice(self._ledgers)
            (act,) = self._chance.choices(list(self._weights), list(self._weights.values()))
            act(ledger, self._pick_model(ledger.target.models, time.monotonic() - started))
            until_rush = -(time.monotonic() - started) % RUSH_INTERVAL
            stop.wait(min(self._chance.expovariate(1 / pause), until_rush))

    def release_deaf_readers(self):
        """Call it once the servers have let go of every connection."""
        for ledger, request, connection in self._deaf:
            with connection:
                try:
                    ledger.record(request, connection.reply())
                except BROKEN:
                    ledger.record_broken_off(request, "cut off as too slow", as_meant=True)
        self._deaf.clear()

    def _pick_model(self, models, seconds):
        stray = self._chance.randrange(len(models) if self._chance.random() < 0.15 else 2)
        return models[(int(seconds / FAVOURITES_INTERVAL) + stray) % len(models)]

    @contextmanager
    def _open(self, ledger, request, is_narrow=False):
        """A connection for `request`, which is lost if the connection breaks."""
        request.id = next(self._ids)
        try:
            with Connection(ledger.target.server.port, is_narrow) as connection:
                yield connection
        except TooSlow:
            ledger.record_broken_off(request, "cut off as too slow")
        except BROKEN as cause:
            ledger.record_lost(request, repr(cause))

    def _record(self, ledger, request, reply):
        is_whole = ledger.record(request, reply)
        if is_whole and request.has_cold_twin:
            self._answers.append((request, reply))
        return is_whole

    def _exchange(self, ledger, request):
        """The reply, if it is a whole answer."""
        with self._open(ledger, request) as connection:
            send_in_time(connection, request)
            reply = connection.reply()
            return reply if self._record(ledger, request, reply) else None
        return None

    def _ask(self, make_request, ledger, model):
        self._exchange(ledger, make_request(model))

    def _converse(self, ledger, model):
        request = self._talk.chat(model)
        if (reply := self._exchange(ledger, request)) and not is_stream(reply):
            answer = json.loads(reply.data)["choices"][0]["message"]["content"]
            self._talk.remember(request.body["messages"][-1], answer or "Yes.")

    def _use_slot(self, ledger, model):
        request = workload.slot_action(self._chance, ledger.target, model)
        if self._exchange(ledger, request) and request.kind == "slot save":
            ledger.target.slot_files.add(request.body["filename"])

    def _look_around(self, ledger, model):
        """Several requests on one connection, which an error closes."""
        looks = [workload.look(self._chance, ledger.target, model) for _ in range(3)]
        with self._open(ledger, Request("looks", "/")) as connection:
            for look in looks:
                look.id = next(self._ids)
                send_in_time(connection, look)
                if not ledger.record(look, connection.reply()):
                    break

    def _order_swap(self, _ledger, _model):
        (ledger,) = (each for each in self._ledgers if each.target.swaps)
        model = self._chance.choice(ledger.target.models)
        self._exchange(ledger, workload.swap_order(self._chance, ledger.target, model))

    def _send_bad_request(self, ledger, model):
        self._exchange(ledger, workload.bad_request(self._chance, ledger.target, model))

    def _control(self, ledger, model):
        request = self._talk.thinker(model)
        with self._open(ledger, request) as connection:
            send_in_time(connection, request)
            response = connection.response()
            first_line = response.readline()
            if response.status == 200:
                body = {"id": json.loads(first_line[6:])["id"], "action": "reasoning_end"}
                self._exchange(ledger, Request("control", "/v1/chat/completions/control", body))
            data = first_line + response.read()
            ledger.record(request, Reply(response.status, response.headers, data))

    def _drop(self, ledger, model):
        """It leaves in the middle of its body, in the queue or the prefill, or in the answer."""
        request = self._talk.endless(model, "dropped")
        moment = self._chance.choice(["body", "soon", "soon", "answer"])
        delay = self._chance.uniform(0, 0.05)
        resets = self._chance.random() < 0.5
        with self._open(ledger, request) as connection:
            if resets:
                connection.reset_on_close()
            if moment == "answer":
                request.body["stream"] = True
                send_in_time(connection, request)
                connection.response().read(1000)
            else:
                send_in_time(connection, request, 20 if moment == "body" else 0)
                time.sleep(delay)
            ledger.record_broken_off(request, "dropped by the client", as_meant=True)

    def _read_slowly(self, ledger, model):
        request = self._talk.wordy(model, "slow reader")
        with self._open(ledger, request, is_narrow=True) as connection:
            send_in_time(connection, request)
            response = connection.response()
            started, data = time.monotonic(), bytearray()
            try:
                while piece := response.read(8192):
                    data += piece
                    time.sleep(0.02)
                if response.length:
                    raise ConnectionError(f"{response.length} bytes are missing")
            except BROKEN:
                check_in_time(started)
                raise
            self._record(ledger, request, Reply(response.status, response.headers, bytes(data)))

    def _stop_reading(self, ledger, model):
        """It keeps the socket open, so only the server's timeout can free the request's place."""
        request = self._talk.wordy(model, "deaf reader")
        with self._open(ledger, request, is_narrow=True) as connection:
            send_in_time(connection, request)
            self._deaf.append((ledger, request, connection.detach()))

    def _stall(self, ledger, model):
        request = self._talk.chat(model, self._chance.choice(["stalled body", "stalled headers"]))
        request.statuses, request.sequences = (408,), 0
        with self._open(ledger, request) as connection:
            # The last header and the empty line are withheld, or else the end of the body.
            body = json.dumps(request.body).encode()
            withheld = 10 if request.kind == "stalled body" else len(body) + 6
            send_in_time(connection, request, withheld)
            ledger.record(request, connection.reply())


class TooSlow(Exception):
    """The client itself was held up for so long that the server may have given up on it."""


def check_in_time(started):
    if time.monotonic() - started >= CLIENT_TIMEOUT:
        raise TooSlow


def send_in_time(connection, request, withheld=0):
    data = request.to_bytes()
    try:
        connection.send(data[: len(data) - withheld])
    finally:
        check_in_time(connection.opened)
