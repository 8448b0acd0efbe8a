"""What the clients ask: every route, in conversations that share prefixes, and bad requests."""

import gzip
import random

from scripted_model import WEATHER, thinking_of_x

from soak.servers import CONTEXT, LARGEST_BODY, SLOTS
from soak.wire import Request

WORDS = ("the", "stone", "on", "a", "ridge", "marks", "user", "world", "path", "é", "north", "in")
DOCUMENTS = 12
LONGEST_HISTORY = 600  # Bytes, which leaves the context room for tools and an answer.
SCHEMA = {
    "type": "object",
    "properties": {"n": {"type": "integer", "minimum": 0, "maximum": 99}, "k": {"enum": [1, "a"]}},
    "required": ["n"],
}


def words(chance, count):
    return " ".join(chance.choices(WORDS, k=count))


class Conversation:
    """Makes one client's requests, which take the model's name. Only `chance` decides them, and
    the answers that were taken into the history."""

    def __init__(self, chance):
        self._chance = chance
        self._start_over()

    def remember(self, question, answer):
        self._turns += [question, {"role": "assistant", "content": answer}]
        if len(str(self._messages()).encode()) > LONGEST_HISTORY + 40 * len(self._turns):
            self._start_over()

    def chat(self, model, kind="chat", **fields):
        body = {"messages": self._messages(), "top_logprobs": 2} | fields
        return self._generation(kind, "/v1/chat/completions", model, body)

    def choices(self, model):
        return self.chat(model, "choices", n=self._chance.randint(2, 5))

    def tool_call(self, model):
        tools = [{"type": "function", "function": WEATHER}]
        return self.chat(model, "tool call", tools=tools, tool_choice="required", max_tokens=80)

    def schema(self, model):
        answer_format = {"type": "json_schema", "json_schema": {"name": "n", "schema": SCHEMA}}
        return self.chat(model, "schema", response_format=answer_format)

    def responses(self, model):
        system, *turns = self._messages()
        body = {"instructions": system["content"], "input": turns, "max_output_tokens": 24}
        if self._chance.random() < 0.3:
            body |= {"tools": [{"type": "function"} | WEATHER], "tool_choice": "required"}
        return self._generation("Responses", "/v1/responses", model, body)

    def anthropic(self, model):
        return self._generation("Anthropic", "/v1/messages", model, self._anthropic_body())

    def completions(self, model):
        body = {"prompt": self._text(), "logprobs": 2, "stop": ["the"]}
        return self._generation("completions", "/v1/completions", model, body)

    def completion(self, model, kind="/completion", **fields):
        body = {"prompt": self._text(), "n_probs": 2, "return_tokens": True} | fields
        return self._generation(kind, "/completion", model, body)

    def decisions(self, model):
        count = self._chance.choice([1, 2, 3, 3, 24])
        criteria = {"up": None, "down": "Back"}
        questions = {
            f"q{at}": {"type": "choice", "instructions": self._words(3), "criteria": criteria}
            for at in range(count)
        }
        body = {"model": model, "state": self._document, "questions": questions}
        return Request("systemone", "/v1/systemone", body, sequences=count, has_cold_twin=True)

    def text_tools(self, model):
        path, body = self._chance.choice(
            [
                ("/tokenize", {"content": self._text(), "with_pieces": True}),
                ("/detokenize", {"tokens": self._chance.choices(range(383), k=50)}),
                ("/apply-template", {"messages": self._messages()}),
                ("/v1/messages/count_tokens", self._anthropic_body()),
                ("/v1/responses/input_tokens", {"input": self._messages()}),
            ]
        )
        return Request(path, path, body | {"model": model}, has_cold_twin=True)

    def endless(self, model, kind):
        """It goes on to the end of the context."""
        ask = self._chance.choice([self.chat, self.completion])
        return ask(model, kind, max_tokens=CONTEXT, ignore_eos=True)

    def wordy(self, model, kind):
        """Its answer is several times what a narrow connection buffers."""
        return self.completion(model, kind, max_tokens=60, n_probs=80, ignore_eos=True)

    def thinker(self, model):
        fields = thinking_of_x(-1) | {"reasoning_control": True, "max_tokens": 400, "stream": True}
        request = self.chat(model, "controlled", **fields, top_logprobs=0)
        request.has_cold_twin = False  # The answer depends on when the control comes.
        return request

    def _start_over(self):
        shared = random.Random(self._chance.randrange(DOCUMENTS))
        self._document = words(shared, shared.randint(30, 80))
        self._turns = []
        self._salt = self._chance.choice(["", "", "", "a", "b"])

    def _words(self, count):
        return words(self._chance, count)

    def _messages(self):
        question = {"role": "user", "content": self._words(self._chance.randint(1, 8))}
        return [{"role": "system", "content": self._document}, *self._turns, question]

    def _text(self):
        return "\n".join(message["content"] for message in self._messages())

    def _anthropic_body(self):
        system, *turns = self._messages()
        body = {"system": system["content"], "messages": turns}
        if self._chance.random() < 0.3:
            tool = {"name": WEATHER["name"], "input_schema": WEATHER["parameters"]}
            body |= {"tools": [tool], "tool_choice": {"type": "any"}, "max_tokens": 80}
        return body

    def _generation(self, kind, path, model, fields):
        body = {
            "model": model,
            "max_tokens": self._chance.randint(4, 32),
            "seed": self._chance.randrange(1 << 31),
            "temperature": self._chance.choice([0, 0.8]),
            "stream": self._chance.random() < 0.5,
            "cache_salt": self._salt,
        } | fields
        if "prompt" not in body:
            body.setdefault("reasoning_budget_tokens", 4)
        return Request(kind, path, body, sequences=body.get("n", 1), has_cold_twin=True)


def look(chance, target, model):
    path = chance.choice(["/status", "/metrics", "/props", "/slots", "/cache", "/v1/models", "/"])
    # A look loads no model.
    statuses = (200, 400) if target.swaps and path not in ("/v1/models", "/") else (200,)
    return Request(f"GET {path}", f"{path}?model={model}", statuses=statuses)


def slot_action(chance, target, model):
    name = f"{model}-{chance.randrange(3)}.bin"
    action = chance.choice(["save", "restore", "erase"]) if name in target.slot_files else "save"
    path = f"/slots/{chance.randrange(SLOTS)}?action={action}"
    body = {"model": model, "filename": name}
    return Request(f"slot {action}", path, body, may_prefill=action == "restore")


def swap_order(chance, _target, model):
    path = chance.choice(["/models/load", "/models/unload", "/models/reload"])
    statuses = (200,) if path == "/models/reload" else (200, 400)
    return Request(path, path, {"model": model}, statuses=statuses)


def bad_request(chance, _target, model):
    large = b" " * (LARGEST_BODY + chance.randrange(1, LARGEST_BODY))
    chunks = b"%x\r\n%s\r\n0\r\n\r\n" % (len(large), large)
    too_long = {"model": model, "messages": [{"role": "user", "content": "x" * 4 * CONTEXT}]}
    chat = chance.choice(["/v1/chat/completions", "/v1/messages"])
    kind, body, headers, status = chance.choice(
        [
            ("large body", large, {}, 413),
            ("large chunks", chunks, {"Transfer-Encoding": "chunked"}, 413),
            ("large gzip", gzip.compress(large), {"Content-Encoding": "gzip"}, 413),
            ("large headers", b"{}", {"Cookie": "x" * 70_000}, 431),
            ("long prompt", too_long, {}, 400),
            ("broken JSON", b'{"messages": [', {}, 400),
        ]
    )
    return Request(kind, chat, body, headers, statuses=(status,))
