"""The flags that people give llama-server most start Cairn too, however they are spelled."""

import re
from pathlib import Path

import pytest

# The short or old spelling, the long or new one, the variable, and the value.
FLAGS = [
    ("-c", "--ctx-size", "CTX_SIZE", 512),
    ("--host", "--host", "HOST", "127.0.0.1"),
    ("-ngl", "--n-gpu-layers", "N_GPU_LAYERS", "all"),
    ("-fa", "--flash-attn", "FLASH_ATTN", "auto"),
    ("--jinja", "--jinja", "JINJA", None),
    ("-np", "--parallel", "N_PARALLEL", 3),
    ("-ctk", "--cache-type-k", "CACHE_TYPE_K", "q8_0"),
    ("-ctv", "--cache-type-v", "CACHE_TYPE_V", "q4_0"),
    ("-b", "--batch-size", "BATCH", 64),
    ("-ub", "--ubatch-size", "UBATCH", 32),
    ("--temp", "--temperature", "TEMP", 0.5),
    ("--top-p", "--top-p", "TOP_P", 0.75),
    ("--top-k", "--top-k", "TOP_K", 7),
    ("--min-p", "--min-p", "MIN_P", 0.125),
    ("--presence-penalty", "--presence-penalty", "PRESENCE_PENALTY", 1.5),
    ("--repeat-penalty", "--repeat-penalty", "REPEAT_PENALTY", 1.25),
    ("-a", "--alias", "ALIAS", "mine"),
    ("-rea", "--reasoning", "REASONING", "off"),
    ("--chat-template-kwargs", "--chat-template-kwargs", "CHAT_TEMPLATE_KWARGS", '{"word": "hi"}'),
    ("--chat-template-file", "--chat-template-file", "CHAT_TEMPLATE_FILE", "{folder}/own.jinja"),
    ("--no-mmap", "--no-mmap", "NO_MMAP", None),
    ("-lm", "--load-mode", "LOAD_MODE", "none"),
    ("-ncmoe", "--n-cpu-moe", "N_CPU_MOE", 8),
    ("-cram", "--cache-ram", "CACHE_RAM", 64),
    ("--tools", "--tools", "TOOLS", "all"),
    ("--no-webui", "--no-ui", "NO_WEBUI", None),
    ("-fit", "--fit", "FIT", "off"),
    ("-kvu", "--kv-unified", "KV_UNIFIED", None),
    ("-ctxcp", "--ctx-checkpoints", "CTX_CHECKPOINTS", 8),
    ("--api-key", "--api-key", "API_KEY", "secret"),
]


def spell(spelling, folder):
    arguments, variables = [], {}
    for short, long, variable, value in FLAGS:
        values = [] if value is None else [str(value).replace("{folder}", str(folder))]
        if spelling == "variables":
            variables[f"LLAMA_ARG_{variable}"] = values[0] if values else 1
        elif spelling == "underscores":
            arguments.append("=".join(["--" + long[2:].replace("-", "_"), *values]))
        else:
            arguments += [short if spelling == "short" else long, *values]
    return arguments, variables


@pytest.mark.parametrize("spelling", ["short", "long", "underscores", "variables"])
def test_the_most_used_flags_take_effect(serve, generated_model, tmp_path, spelling):
    (tmp_path / "own.jinja").write_text(
        "{{ word }} {{ enable_thinking }} {{ messages[0].content }}"
    )
    arguments, variables = spell(spelling, tmp_path)
    model = generated_model("tiny-long-hybrid")
    server = serve(*arguments, "--slot-save-path", tmp_path, model=model, env=variables)

    def get(path, body=None):
        return server.request(path, body, {"X-Api-Key": "secret"})[1]

    assert server.request("/props")[0] == 401
    props = get("/props")
    defaults = props["default_generation_settings"]
    assert (props["model_alias"], props["total_slots"], defaults["n_ctx"]) == ("mine", 3, 512)
    assert props["prefix_cache"]["capacity_bytes"] == 64 * 2**20
    names = ["temperature", "top_p", "top_k", "min_p", "presence_penalty", "repeat_penalty"]
    assert [defaults["params"][name] for name in names] == [0.5, 0.75, 7, 0.125, 1.5, 1.25]
    chat = {"messages": [{"role": "user", "content": "there"}], "max_tokens": 1}
    assert get("/apply-template", chat)["prompt"] == "hi False there"
    assert get("/v1/chat/completions", chat)["model"] == "mine"
    assert re.search("q8_0.*q4_0", server.log()) and "runs no tools" in server.log()


@pytest.mark.parametrize(
    ("flags", "locks"),
    [(["--mlock"], True), (["--load-mode", "mmap+mlock"], True), (["--load-mode", "dio"], False)],
)
@pytest.mark.unsanitized
def test_memory_is_locked_on_request_or_the_log_says_why_not(serve, flags, locks):
    server = serve(*flags)
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    is_locked = int(re.search(r"VmLck:\s*(\d+)", status)[1]) > 0
    assert (is_locked or "ulimit -l" in server.log()) == locks


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("mmproj", "vision.gguf"),
        ("context-shift", "on"),
        ("load-mode", "quick"),
        ("cors-origins", "example.com"),
        ("allowed-hosts", "https://example.com"),
        ("max-body-size", "0"),
    ],
)
def test_a_refused_setting_is_named(cairn, name, value):
    variable = "LLAMA_ARG_" + name.upper().replace("-", "_")
    start = ("serve", "-m", "missing.gguf", "--port", 0)
    assert cairn(*start, f"--{name}", value).stderr.startswith(f"error: --{name}: ")
    assert cairn(*start, env={variable: value}).stderr.startswith(f"error: {variable}: ")
