"""Times cold prefills that save their states against ones that bypass the cache, in turns."""

import argparse
import http.client
import json
import statistics
from pathlib import Path
from typing import Any

from compare_reuse import KVARN4
from programs import CAIRN
from servers import serving


def call(url: str, route: str, body: dict[str, Any] | None = None) -> Any:
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    try:
        connection.request("POST" if body else "GET", route, json.dumps(body) if body else None)
        return json.load(connection.getresponse())
    finally:
        connection.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--characters", type=int, default=2200, help="of the system prompt")
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()

    system = ("Read the file before you change it. " * options.characters)[: options.characters]
    messages = [{"role": "system", "content": system}, {"role": "user", "content": "Fix the test."}]
    ratios = []
    flags = ("-c", 32768, *KVARN4, "--spec-type", "none")
    with serving([CAIRN, "serve", "-m", options.model, *flags]) as server:
        for index in range(options.rounds + 1):
            timings = {}
            for saves in (True, False) if index % 2 else (False, True):
                # A new salt makes each prefill cold, and its states take fresh memory.
                body = {"messages": messages, "max_tokens": 1, "cache_salt": str(index)}
                answer = call(server.url, "/v1/chat/completions", body | {"cache_prompt": saves})
                timings[saves] = answer["timings"]
            ratios.append(timings[True]["prompt_ms"] / timings[False]["prompt_ms"])
        states = call(server.url, "/status")["state"]["publications"] // len(ratios)

    slowdowns = [ratio - 1 for ratio in ratios[1:]]  # The first round warms up.
    print(
        f"Saving {states} states slows a prefill of {timings[True]['prompt_n']} tokens by a median"
        f" of {statistics.median(slowdowns):.1%} ({min(slowdowns):.1%} to {max(slowdowns):.1%})."
    )


if __name__ == "__main__":
    main()
