"""Plants numbers at several depths of a text, and counts how many each cache type gives back."""

import argparse
import random
import tempfile
from pathlib import Path

from programs import CAIRN, output_of, table

DEPTHS = (0.1, 0.3, 0.5, 0.7, 0.9)
PLACES = ("lighthouse", "bakery", "observatory", "harbour", "library")
# Plain continuation, which small models manage better than questions. `chat` keeps the history, so
# the text is read once for all its facts.
TEMPLATE = (
    "{% for message in messages %}{{ message.content }}"
    "{% if message.role == 'assistant' %}{{ '.\\n' }}{% endif %}{% endfor %}"
)


def opening(place: str) -> str:
    return f"The secret code of the {place} is"


def found(model: Path, cache: str, words: list[str], seed: int) -> list[bool]:
    chance = random.Random(seed)
    places = chance.sample(PLACES, len(PLACES))
    codes = [chance.randrange(10000, 100000) for _ in DEPTHS]
    text = list(words)
    for depth, place, code in zip(DEPTHS, places, codes, strict=True):
        text[int(depth * len(words))] += f" . {opening(place)} {code}."
    order = chance.sample(range(len(DEPTHS)), len(DEPTHS))
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as system:
        system.write(" ".join(text) + "\n\n\n")
        system.flush()
        answers = output_of(
            *(CAIRN, "chat", "-m", model, "-ctk", cache, "-ctv", cache, "-sysf", system.name),
            *("--chat-template", TEMPLATE, "--temp", 0, "--grammar", 'root ::= " " [0-9]{5}'),
            text="".join(f"{opening(places[index])}\n" for index in order),
        ).split()
    given = dict(zip(order, answers, strict=True))
    return [given[index] == str(code) for index, code in enumerate(codes)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("--caches", nargs="+", default=["f16", "kvarn4", "kvarn2"])
    parser.add_argument("--words", type=int, default=3200, help="in each trial's text")
    parser.add_argument("--trials", type=int, default=5)
    options = parser.parse_args()
    words = options.text.read_text(encoding="utf-8-sig").split()
    if len(words) < options.words * options.trials:
        raise SystemExit(f"{options.text} is too short; lower --words or --trials")

    rows = [["Cache", *(f"{depth:.0%}" for depth in DEPTHS), "All"]]
    for cache in options.caches:
        trials = [
            found(options.model, cache, words[trial * options.words :][: options.words], trial)
            for trial in range(options.trials)
        ]
        counts = [sum(column) for column in zip(*trials, strict=True)]
        rows.append([cache, *map(str, counts), f"{sum(counts)} of {len(DEPTHS) * options.trials}"])
    print(table(rows))


if __name__ == "__main__":
    main()
