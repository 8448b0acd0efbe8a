"""Cairn's chat templates, through the render_template program, and Hugging Face's as the oracle."""

import json
import subprocess
from pathlib import Path

import pytest

PROGRAM = Path(__file__).resolve().parents[2] / "build" / "tests" / "render_template"
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(scope="module", name="render")
def render_fixture():
    """Returns {"text", "ranges"} or {"error", "unsupported"}; with `model`, its hints too.

    With `options`, the conversation is adapted to the template as a server's is.
    """
    with subprocess.Popen([PROGRAM], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def render(
            template,
            messages=HELLO,
            tools=None,
            kwargs=None,
            add_generation_prompt=True,
            model="",
            options=None,
        ):
            request = {
                "template": template,
                "messages": messages,
                "tools": tools,
                "kwargs": kwargs,
                "add_generation_prompt": add_generation_prompt,
                "model": str(model),
            } | ({} if options is None else {"options": options})
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
            line = process.stdout.readline()
            assert line, f"render_template ended with {process.wait()}"
            return json.loads(line)

        yield render


def render_in_python(template, messages=HELLO, tools=None, kwargs=None, add_generation_prompt=True):
    """What transformers renders, or None where it raises."""
    # Importing it takes seconds, which runs that select other tests need not pay.
    from transformers.utils.chat_template_utils import render_jinja_template

    try:
        texts, _ = render_jinja_template(
            [messages],
            tools=tools,
            chat_template=template,
            add_generation_prompt=add_generation_prompt,
            bos_token="<s>",
            eos_token="</s>",
            **(kwargs or {}),
        )
    except Exception:
        return None
    return texts[0]


def template_parts(answer):
    """The pieces of an answer that may yield control tokens."""
    data = answer["text"].encode()
    return [data[begin:end].decode() for begin, end in answer["ranges"]]
