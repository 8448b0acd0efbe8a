"""Writes seeded, unlabelled rows for `cairn decide` in the shape of SemIf's speed test.

That shape is 37 states of about 1,800 tokens, each with 21 yes-or-no questions of about 90. The
sizes hold for the model that is given, and count the words that the prompt adds.
"""

import argparse
import json
import random
import tempfile
from collections.abc import Callable
from pathlib import Path

from programs import CAIRN, output_of

STATES = 37
QUESTIONS = 21
STATE_TOKENS = 1800
QUESTION_TOKENS = 90
SIZING_ROUNDS = 3

PARTS = ["pump", "valve", "fan", "belt", "drum", "hoist", "kiln"]
CONDITIONS = ["hot", "loud", "worn"]
EVENTS = ["was checked", "ran for an hour", "stopped twice", "was cleaned", "tripped an alarm"]
OPTIONS = [{"id": "yes", "description": "Yes"}, {"id": "no", "description": "No"}]

Row = dict[str, object]


def log_text(opening: str, characters: int, seed: str) -> str:
    """`opening`, and then as much of an invented maintenance log as makes up the length."""
    chance = random.Random(seed)
    text = opening
    while len(text) < characters:
        text += (
            f" On day {chance.randint(1, 99)} the {chance.choice(PARTS)} "
            f"{chance.choice(EVENTS)} and seemed {chance.choice(CONDITIONS)}."
        )
    return text[: max(characters, len(opening))].strip()


def make_rows(states: int, state_length: int, question_length: int, seed: int) -> list[Row]:
    openings = [f"{part.title()} {condition}?" for part in PARTS for condition in CONDITIONS]
    questions = [log_text(text, question_length, f"{seed} {text}") for text in openings]
    rows: list[Row] = []
    for site in range(states):
        state = log_text(f"{site} is this site.", state_length, f"{seed} {site}")
        rows += [
            {"id": f"s{site}-q{number}", "state": state, "question": text, "options": OPTIONS}
            for number, text in enumerate(questions)
        ]
    return rows


def write_rows(path: Path, rows: list[Row]) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def mean_tokens(model: Path, rows: list[Row]) -> tuple[float, float]:
    """Of a state and of a question, as `cairn decide --check` counts them."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.jsonl"
        write_rows(path, rows)
        report = output_of(CAIRN, "decide", "-m", model, "--input", path, "--check")
    counts = {name: int(count) for name, count in (x.split(": ") for x in report.splitlines())}
    return counts["state tokens"] / counts["states"], counts["question tokens"] / counts["rows"]


def length_for(target: int, tokens_of: Callable[[int], float]) -> int:
    """The characters that come to `target` tokens, given that tokens grow about evenly."""
    fixed = tokens_of(0)
    length = target
    for _ in range(SIZING_ROUNDS):
        length = max(round(length * (target - fixed) / max(tokens_of(length) - fixed, 1)), 0)
    return length


def fixture(model: Path, states: int = STATES, seed: int = 1) -> list[Row]:
    def measure(state_length: int, question_length: int) -> tuple[float, float]:
        return mean_tokens(model, make_rows(1, state_length, question_length, seed))

    state_length = length_for(STATE_TOKENS, lambda length: measure(length, 0)[0])
    question_length = length_for(QUESTION_TOKENS, lambda length: measure(0, length)[1])
    return make_rows(states, state_length, question_length, seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True, help="whose tokens are counted")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--states", type=int, default=STATES)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.output.exists():
        raise SystemExit(f"{options.output} exists; remove it or name another file")
    write_rows(options.output, fixture(options.model, options.states, options.seed))


if __name__ == "__main__":
    main()
