"""Writes a seeded trace of 31 chat requests, shaped like a session with a coding agent.

The sizes and the order follow the session that Slipstream measured its state hints on. A harness
runs in a terminal mode (prompts of about 11,800 tokens, of which 9,000 are the system prompt and
tools) and an editor mode (17,650), beside an agent that extracts memories (6,200, of which 5,300).
All three share their first 64 tokens. The 21st and 26th requests have another working directory
inside the system prompt. That report describes only the requests that missed; the others here are
follow-ups and one edited turn. The text is made-up, and each request asks for one token.
"""

import argparse
import json
import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

Message = dict[str, Any]

# In tokens.
SHARED_OPENING = 64
QUESTION = (120, 330)
ANSWER = (40, 160)
TOOL_RESULT = (100, 900)
DIRECTORIES = ("~/code/harbour", "~/code/harbour/server", "~/code/harbour/docs/site")

# Random weights may answer with a byte that is not UTF-8, and llama-server then fails the request.
# Token 46 is a full stop in a generated vocabulary.
ONE_TOKEN = {"max_tokens": 1, "temperature": 0, "logit_bias": {"46": 100}}

VOCABULARY = """
the a each every this that when before after unless and or then never always only first last
read write open close list search edit move keep drop check build test run report explain ask
file folder line name path change branch commit patch error warning result answer question user
tool command shell output input option value table field record page note plan step limit size
small large short long new old safe plain exact empty stale whole local hidden failing passing
in on of to from with without inside beside under over for by is are has needs gives takes
"""
WORDS = VOCABULARY.split()


@dataclass(frozen=True)
class Mode:
    """The sizes, in tokens, of what one client sends before its question."""

    instructions: int  # The working directory follows them.
    tools: int
    reminders: tuple[int, ...]  # Content parts before the question. The last can change.


MODES = {
    "terminal": Mode(instructions=5200, tools=3800, reminders=(2000, 560)),
    "editor": Mode(instructions=5200, tools=9650, reminders=(2000, 560)),
    "memory": Mode(instructions=5100, tools=210, reminders=(650,)),
}

# "ask" starts a conversation, "tool" returns a tool's result, "reply" is the user's next turn,
# "edit" rewrites that turn, "refresh" asks with a new last reminder, and "move" asks from another
# directory.
SESSION = (
    ("terminal", "ask tool ask tool tool tool reply tool tool edit tool tool"),
    ("editor", "ask ask"),
    ("memory", "ask tool refresh tool"),
    ("editor", "tool tool"),
    ("terminal", "move refresh tool tool reply move tool refresh"),
    ("memory", "refresh tool"),
    ("terminal", "tool"),
)


@dataclass(frozen=True)
class Writer:
    """Made-up text of a given size."""

    chance: random.Random
    characters_per_token: float  # With the trace's scale.

    def sentence(self) -> str:
        words = self.chance.choices(WORDS, k=self.chance.randint(6, 16))
        return " ".join(words).capitalize() + self.chance.choice((". ", ". ", ".\n"))

    def text(self, tokens: int | tuple[int, int], is_tools: bool = False) -> str:
        count = tokens if isinstance(tokens, int) else self.chance.randint(*tokens)
        length = max(1, round(count * self.characters_per_token))
        text = ""
        while len(text) < length:
            text += self.tool_description() if is_tools else self.sentence()
        return text[:length].strip()

    def tool_description(self) -> str:
        parameters = {
            name: {"type": "string", "description": self.sentence().strip()}
            for name in self.chance.sample(WORDS, 3)
        }
        name = "_".join(self.chance.sample(WORDS, 2))
        description = (self.sentence() + self.sentence()).strip()
        return json.dumps({"name": name, "description": description, "input": parameters}) + "\n"


@dataclass
class Client:
    """One mode's fixed texts, and its current conversation."""

    writer: Writer
    mode: Mode
    opening: str
    messages: list[Message] = field(default_factory=list)
    last_reply: int = 0  # Its place in `messages`.
    moves: int = 0

    def __post_init__(self) -> None:
        self.instructions = self.writer.text(self.mode.instructions - SHARED_OPENING)
        self.tools = self.writer.text(self.mode.tools, is_tools=True)
        self.reminders = [self.writer.text(size) for size in self.mode.reminders]

    def start(self, directory: str) -> None:
        system = f"{self.opening}\n{self.instructions}\nDirectory: {directory}\n{self.tools}"
        parts = [f"<reminder>{text}</reminder>" for text in self.reminders]
        parts.append(self.writer.text(QUESTION))
        self.messages = [
            {"role": "system", "content": system},
            {"role": "user", "content": [{"type": "text", "text": part} for part in parts]},
        ]

    def follow(self, text: str) -> None:
        answer = {"role": "assistant", "content": self.writer.text(ANSWER)}
        self.messages = [*self.messages, answer, {"role": "user", "content": text}]

    def act(self, action: str) -> list[Message]:
        match action:
            case "ask":
                self.start(DIRECTORIES[0])
            case "refresh":
                self.reminders[-1] = self.writer.text(self.mode.reminders[-1])
                self.start(DIRECTORIES[0])
            case "move":
                self.moves += 1
                self.start(DIRECTORIES[self.moves])
            case "tool":
                self.follow(f"<tool_response>\n{self.writer.text(TOOL_RESULT)}\n</tool_response>")
            case "reply":
                self.follow(self.writer.text(QUESTION))
                self.last_reply = len(self.messages) - 1
            case "edit":
                old = self.messages[self.last_reply]["content"]
                new = f"{old[: len(old) // 2]} {self.writer.text(ANSWER)}"
                turn = {"role": "user", "content": new}
                self.messages = [*self.messages[: self.last_reply], turn]
        return self.messages


def trace_lines(seed: int, scale: float, characters_per_token: float) -> Iterator[str]:
    writer = Writer(random.Random(seed), scale * characters_per_token)
    opening = writer.text(SHARED_OPENING)
    clients = {name: Client(writer, mode, opening) for name, mode in MODES.items()}
    for name, actions in SESSION:
        for action in actions.split():
            body = {"messages": clients[name].act(action), **ONE_TOKEN}
            record = {"version": 1, "route": "/v1/chat/completions", "note": f"{name} {action}"}
            yield json.dumps(record | {"body": body}) + "\n"


def positive(text: str) -> float:
    if not 0 < float(text) <= 100:
        raise argparse.ArgumentTypeError(f"expected a number above 0 and up to 100, got {text}")
    return float(text)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scale", type=positive, default=1.0, help="multiplies every size")
    parser.add_argument(
        "--characters-per-token",
        type=positive,
        default=4.5,
        help="of the model's vocabulary (default: 4.5; a generated model has 1.15)",
    )
    options = parser.parse_args()
    sys.stdout.writelines(trace_lines(options.seed, options.scale, options.characters_per_token))


if __name__ == "__main__":
    main()
