"""Runs `cairn decide` for its tests."""

import json

OPTIONS = [{"id": "yes", "description": "Yes"}, {"id": "no", "description": "No"}]


def row(name, state="The disk is full.", question="Is it urgent?"):
    return {"id": name, "state": state, "question": question, "options": OPTIONS}


def jsonl(rows):
    return "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in rows)


def read_results(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def answers(results):
    """What may not depend on how the rows were run. Doubles survive JSON bit for bit."""
    names = ("id", "prompt_sha256", "option_logits", "probabilities")
    return [[result[name] for name in names] for result in results]


class Decider:
    def __init__(self, cairn, model, folder):
        self.cairn = cairn
        self.model = model
        self.input = folder / "input"
        self.output = folder / "results.jsonl"
        self.log = ""

    def flags(self):
        return ["-m", self.model, "-t", 1, "--input", self.input, "--output", self.output]

    def run(self, content, *flags):
        self.input.write_bytes(content if isinstance(content, bytes) else content.encode())
        done = self.cairn("decide", *self.flags(), *flags, timeout=3600)
        self.log = done.stderr
        return done

    def results(self, content, *flags):
        """Those of a new run."""
        self.output.unlink(missing_ok=True)
        assert self.run(content, *flags).returncode == 0, self.log
        return read_results(self.output)

    def error(self, content, *flags):
        assert self.run(content, *flags).returncode == 1, self.log
        return self.log
