"""Measures how CPU time and peak memory grow from a usual request to one ten times as large.

Each size gets a new process. Its own CPU time is read, so a busy machine matters little. A request
is timed once the prefix cache holds its prompt, which leaves out attention's quadratic prefill.
"""

import argparse
import ctypes
import http.client
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from programs import BUILD, CAIRN, Argument, output_of, table

TEMPLATES = BUILD.parent / "tests" / "chat" / "templates" / "forms"
FACTOR = 10
# Linear growth gives at most FACTOR and quadratic up to its square. The rest is room for noise.
MOST_GROWTH = 20
REPEATS = 5
MIB = 2**20
CHAT = "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Hello"}]
OPTIONS = [{"id": "yes", "description": "Yes"}, {"id": "no", "description": "No"}]

Body = dict[str, Any]


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int  # Beyond those of the same process with one item.


def turns(count: int) -> list[Body]:
    roles = ["user", "assistant"]
    return [{"role": roles[at % 2], "content": f"Turn {at}"} for at in range(count | 1)]


def schema_of(count: int) -> Body:
    kinds = [{"type": "integer"}, {"type": "string"}, {"enum": ["on", "off"]}]
    properties = {f"p{at}": kinds[at % len(kinds)] for at in range(count)}
    return {"type": "object", "properties": properties, "required": list(properties)[::2]}


def chat_with_messages(count: int) -> Body:
    return {"messages": turns(count), "max_tokens": 1}


def responses_with_items(count: int) -> Body:
    return {"input": turns(count), "max_output_tokens": 1}


def chat_with_calls(count: int) -> Body:
    call = {"type": "function", "function": {"name": "f", "arguments": "{}"}}
    answer = {"role": "assistant", "tool_calls": [call | {"id": str(at)} for at in range(count)]}
    results = [{"role": "tool", "tool_call_id": str(at), "content": "ok"} for at in range(count)]
    return {"messages": [*HELLO, answer, *results], "max_tokens": 1}


def chat_with_tags(count: int) -> Body:
    return {"messages": [{"role": "user", "content": "<think>a" * count}], "max_tokens": 1}


def chat_with_tools(count: int, properties: int = 1) -> Body:
    functions = [{"name": f"f{at}", "parameters": schema_of(properties)} for at in range(count)]
    tools = [{"type": "function", "function": function} for function in functions]
    return {"messages": HELLO, "tools": tools, "tool_choice": "required", "max_tokens": 1}


def chat_with_schema(count: int) -> Body:
    return {"messages": HELLO, "json_schema": schema_of(count), "max_tokens": 1}


def long_answer(**fields: object) -> Body:
    return {"messages": HELLO, "max_tokens": 64, "ignore_eos": True, "seed": 1} | fields


def chat_with_stops(count: int) -> Body:
    return long_answer(stop=[f"End of part {at}." for at in range(count)])


def chat_with_biases(count: int) -> Body:
    return long_answer(logit_bias={f"w{at}": 0 for at in range(count)})


def questions_about_a_state(count: int) -> Body:
    questions = {f"q{at}": {"type": "noul", "instructions": f"Is {at} due?"} for at in range(count)}
    return {"state": "The disk is full.", "questions": questions}


@contextmanager
def serving(model: Path, template: str) -> Iterator[tuple[int, int]]:
    """The process id and the port of a server that runs until the block ends."""
    flags: list[Argument] = ["-m", model, "-t", 1, "--port", 0, "-c", 1_000_000, "-ngl", 0]
    flags += ["--spec-type", "none", "--chat-template-file", TEMPLATES / f"{template}.jinja"]
    command = [str(word) for word in (CAIRN, "serve", *flags)]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        try:
            assert process.stdout is not None
            address = re.search(r"127\.0\.0\.1:(\d+)", process.stdout.readline())
            if not address:
                log.seek(0)
                raise SystemExit(f"the server did not start:\n{log.read()[-2000:]}")
            yield process.pid, int(address[1])
        finally:
            process.kill()


def post(port: int, route: str, body: Body) -> None:
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST", route, json.dumps(body))
        response = connection.getresponse()
        reply = response.read()
    if response.status != 200:
        raise SystemExit(f"{route} answered {response.status}: {reply[:500]!r}")


def cpu_seconds(process: int) -> float:
    """Of all its threads, and to the nanosecond, unlike /proc's."""
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(process, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value)


def peak_bytes(process: int) -> int:
    status = Path(f"/proc/{process}/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


def cost_of_request(
    route: str, make_body: Callable[[int], Body], template: str, model: Path, count: int
) -> Cost:
    with serving(model, template) as (process, port):
        post(port, route, make_body(1))
        least = peak_bytes(process)
        body = make_body(count)
        post(port, route, body)
        seconds = []
        for _ in range(REPEATS):
            start = cpu_seconds(process)
            post(port, route, body)
            seconds.append(cpu_seconds(process) - start)
        return Cost(min(seconds), peak_bytes(process) - least)


def run_decide(model: Path, count: int) -> tuple[float, int]:
    """CPU seconds and peak bytes. Each state has ten rows, which lie far apart in the file."""
    states = max(count // 10, 1)
    with tempfile.TemporaryDirectory() as folder:
        rows, results = Path(folder) / "rows", Path(folder) / "results"
        with rows.open("w") as file:
            for at in range(count):
                row = {"id": str(at), "state": f"Site {at % states}", "question": f"Is {at} due?"}
                file.write(json.dumps(row | {"options": OPTIONS}) + "\n")
        flags: list[Argument] = ["-m", model, "-t", 1, "-ngl", 0, "-i", rows, "-o", results]
        command = [str(word) for word in (CAIRN, "decide", *flags)]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise SystemExit(f"{' '.join(command)} failed")
    return usage.ru_utime + usage.ru_stime, 1024 * usage.ru_maxrss


def cost_of_rows(model: Path, count: int) -> Cost:
    seconds, peak = run_decide(model, count)
    return Cost(seconds, max(peak - run_decide(model, 1)[1], 0))


def request(
    make_body: Callable[[int], Body], route: str = CHAT, template: str = "json"
) -> Callable[[Path, int], Cost]:
    return partial(cost_of_request, route, make_body, template)


# By name: the usual count, and how to measure one.
CASES: dict[str, tuple[int, Callable[[Path, int], Cost]]] = {
    "messages, Chat Completions": (100, request(chat_with_messages)),
    "messages, Messages": (100, request(chat_with_messages, "/v1/messages")),
    "messages, Responses": (100, request(responses_with_items, "/v1/responses")),
    "calls and their results": (50, request(chat_with_calls)),
    "added tokens in a message": (1000, request(chat_with_tags)),
    "tools, JSON calls": (20, request(chat_with_tools)),
    "tools, XML calls": (20, request(chat_with_tools, template="xml")),
    "properties of a schema": (100, request(chat_with_schema)),
    "properties of a tool, XML calls": (100, request(partial(chat_with_tools, 1), template="xml")),
    "stop strings": (25, request(chat_with_stops)),
    "logit_bias keys": (1000, request(chat_with_biases)),
    "questions, /v1/systemone": (25, request(questions_about_a_state, "/v1/systemone")),
    "rows, decide": (500, cost_of_rows),
}


def growth(usual: Cost, large: Cost) -> tuple[float, float]:
    # The allocator alone moves the peak by less than a MiB.
    return large.seconds / usual.seconds, large.peak_bytes / max(usual.peak_bytes, MIB)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="only the cases whose names hold these words")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the usual counts")
    options = parser.parse_args()
    names = [name for name in CASES if any(word in name for word in options.cases or [""])]
    if not names:
        raise SystemExit(f"no such case; the cases are: {'; '.join(CASES)}")

    rows = [["What", "Count", "CPU ms", "Growth", "Peak MiB", "Growth"]]
    superlinear = []
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.gguf"
        output_of(BUILD / "tests" / "generate_model", "tiny-llama", "Q8_0", model)
        for name in names:
            usual_count, measure = CASES[name]
            count = max(round(usual_count * options.scale), 1)
            usual, large = measure(model, count), measure(model, FACTOR * count)
            in_time, in_memory = growth(usual, large)
            rows.append(
                [
                    name,
                    f"{count:,} → {FACTOR * count:,}",
                    f"{1000 * usual.seconds:.1f} → {1000 * large.seconds:.1f}",
                    f"{in_time:.1f}",
                    f"{usual.peak_bytes / MIB:.1f} → {large.peak_bytes / MIB:.1f}",
                    f"{in_memory:.1f}",
                ]
            )
            if max(in_time, in_memory) > MOST_GROWTH:
                superlinear.append(name)
    print(table(rows))
    if superlinear:
        raise SystemExit(f"more than {MOST_GROWTH} times the cost: {'; '.join(superlinear)}")


if __name__ == "__main__":
    main()
