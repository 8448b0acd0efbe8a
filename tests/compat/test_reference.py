"""docs/reference.md says what the program has. `make reference` rewrites its tables of flags."""

import json
import re
from pathlib import Path

from pins import MODEL, RECORDING

PAGE = Path(__file__).resolve().parents[2] / "docs" / "reference.md"
MARK = "<!-- 'make reference' writes the rest of this page from the program. -->\n"
UNLISTED = "Flags that `--help` leaves out"


def code(words):
    return ", ".join(f"`{word}`" for word in words)


def table(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    cells = [[cell.replace("|", "\\|") for cell in line] for line in lines]
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def plain(text):
    return re.sub(r"([*<\[])", r"\\\1", text)


def row_of(flag):
    names = flag["names"]
    spelling = code([*names[:-1], f"{names[-1]} {flag['value']}".strip()])
    return spelling, code(flag["variables"]), plain(flag["help"])


def flags_by_users(commands, wanted):
    """Each flag once, under the commands that have it in the same words."""
    users = {}
    for command in commands:
        for flag in filter(wanted, command["flags"]):
            users.setdefault(row_of(flag), []).append(command["name"])
    sections = {}
    for row, names in users.items():
        sections.setdefault(tuple(names), []).append(row)
    return sections


def reference_of(commands):
    summaries = [[code([f"cairn {each['name']}"]), each["summary"]] for each in commands]
    text = f"\n## Commands\n\n{table(['Command', 'Does'], summaries)}\n## Flags\n"
    listed = flags_by_users(commands, lambda flag: flag["help"])
    for names in sorted(listed, key=len, reverse=True):
        text += f"\n### {code(names)}\n\n{table(['Flag', 'Variable', 'Meaning'], listed[names])}"
    text += (
        f"\n## {UNLISTED}\n\nThey are other spellings and opposites of the flags above, and "
        "[llama.cpp's flags](commands.md#other-llamacpp-flags)\nthat Cairn ignores or refuses.\n\n"
    )
    unlisted = flags_by_users(commands, lambda flag: not flag["help"])
    rows = [
        [code(names), "; ".join(flag + f" ({of})" * bool(of) for flag, of, _ in rows)]
        for names, rows in unlisted.items()
    ]
    return text + table(["Commands", "Flags (and their variables)"], rows)


def test_the_commands_and_flags_are_the_programs(cairn):
    written, _, generated = PAGE.read_text().partition(MARK)
    expected = reference_of(json.loads(cairn("completions", "json").stdout))
    if RECORDING:
        PAGE.write_text(written + MARK + expected)
    else:
        assert generated == expected, "run 'make reference'"


def test_the_routes_are_the_servers(serve):
    one = serve("-c", 256, model=MODEL)
    several = serve("--models-dir", MODEL.parent, model=False)
    served = {route for server in (one, several) for route in server.ok("/")["routes"]}
    written = set(
        re.findall(r"`((?:GET|POST|PUT|DELETE) /\S*)`", PAGE.read_text().partition(MARK)[0])
    )
    assert written == {route for route in served if not route.endswith(" *")}
