"""Commands, flags and variables stay, and go on meaning what they did."""

import json

import pytest
from pins import MODEL, check, flatten, is_in_order, read_pins

# Flag, variable, value. No two values that /props shows are alike, and none is the default.
SETTINGS = """
    --alias LLAMA_ARG_ALIAS pinned
    --ctx-size LLAMA_ARG_CTX_SIZE 768
    --parallel LLAMA_ARG_N_PARALLEL 3
    --cache-ram LLAMA_ARG_CACHE_RAM 5
    --checkpoint-every-n-tokens LLAMA_ARG_CHECKPOINT_EVERY_NT 512
    --boundary-states LLAMA_ARG_BOUNDARY_STATES 7
    --state-hints LLAMA_ARG_STATE_HINTS off
    --spec-type LLAMA_ARG_SPEC_TYPE ngram-simple
    --chat-template LLAMA_ARG_CHAT_TEMPLATE {{messages[0].content}}
    --n-predict LLAMA_ARG_N_PREDICT 17
    --seed LLAMA_ARG_SEED 18
    --samplers LLAMA_ARG_SAMPLERS top_k;temperature
    --temp LLAMA_ARG_TEMP 0.31
    --top-k LLAMA_ARG_TOP_K 19
    --top-p LLAMA_ARG_TOP_P 0.32
    --min-p LLAMA_ARG_MIN_P 0.33
    --typical LLAMA_ARG_TYPICAL 0.34
    --top-nsigma LLAMA_ARG_TOP_NSIGMA 0.35
    --repeat-penalty LLAMA_ARG_REPEAT_PENALTY 1.1
    --repeat-last-n LLAMA_ARG_REPEAT_LAST_N 20
    --presence-penalty LLAMA_ARG_PRESENCE_PENALTY 0.36
    --frequency-penalty LLAMA_ARG_FREQUENCY_PENALTY 0.37
    --dry-multiplier LLAMA_ARG_DRY_MULTIPLIER 0.38
    --dry-base LLAMA_ARG_DRY_BASE 1.2
    --dry-allowed-length LLAMA_ARG_DRY_ALLOWED_LENGTH 21
    --dry-penalty-last-n LLAMA_ARG_DRY_PENALTY_LAST_N 22
    --xtc-probability LLAMA_ARG_XTC_PROBABILITY 0.39
    --xtc-threshold LLAMA_ARG_XTC_THRESHOLD 0.4
    --dynatemp-range LLAMA_ARG_DYNATEMP_RANGE 0.41
    --dynatemp-exp LLAMA_ARG_DYNATEMP_EXP 0.42
    --mirostat LLAMA_ARG_MIROSTAT 2
    --mirostat-ent LLAMA_ARG_MIROSTAT_ENT 0.43
    --mirostat-lr LLAMA_ARG_MIROSTAT_LR 0.44
    --reverse-prompt LLAMA_ARG_REVERSE_PROMPT END
    --ignore-eos LLAMA_ARG_IGNORE_EOS on
"""
# llama-server's flags that are accepted and do nothing.
IDLE_FLAGS = """
    -fa on -kvu --no-mmap -dio --no-repack --no-host -cb --no-warmup --swa-full --no-op-offload
    --no-mmproj --no-perf --no-context-shift --log-prefix --log-colors -tb 2 --poll 50 -dt 0.1
    --keep 4 -cmoed --spec-draft-backend-sampling -td 2 -tbd 2 --poll-draft 1 -cd 64 -ncmoed 1
    --draft-p-split 0.1 --jinja -bs --no-webui --no-cors-credentials --tools all --threads-http 2
    --cache-reuse 256 -sps 0.5 -ctxcp 8 --numa numactl --yarn-ext-factor -1 --spec-draft-temp 0
    --ctx_size=512
"""


def words_of(flag):
    """A flag's spellings, VALUE if it takes one, and its variables in order of precedence."""
    if not flag["names"][0].startswith("-"):
        return ["ARGUMENT"]
    return flag["names"] + ["VALUE"] * bool(flag["value"]) + flag["variables"]


def pins_for(flag):
    """Flags that --help leaves out often share an entry only because none does anything."""
    if flag["help"]:
        return [words_of(flag)]
    parts = [{"names": [name], "variables": []} for name in flag["names"][1:]]
    return [words_of(flag | part) for part in [{"names": flag["names"][:1]}, *parts]]


def keeps_words(pinned, words):
    variables = [word for word in pinned if not word.startswith("-")]
    return (
        set(pinned) <= set(words)
        and ("VALUE" in pinned) == ("VALUE" in words)
        and is_in_order(variables, words)
    )


def test_every_command_keeps_its_flags_and_their_variables(cairn):
    commands = {each["name"]: each for each in json.loads(cairn("completions", "json").stdout)}
    users = {}
    for name, command in commands.items():
        for words in (words for flag in command["flags"] for words in pins_for(flag)):
            users.setdefault(" ".join(words), []).append(name)
    lost = [
        f"cairn {name} {line}"
        for line, names in read_pins(
            "flags", "flags and the commands that take them", users
        ).items()
        for name in names
        if not any(
            keeps_words(line.split(), words_of(flag))
            for flag in commands.get(name, {"flags": []})["flags"]
        )
    ]
    assert lost == []


@pytest.mark.parametrize("through", ["flags", "variables"])
def test_settings_keep_their_meanings(serve, through):
    rows = [line.split() for line in SETTINGS.strip().splitlines()]
    if through == "flags":
        server = serve(*(word for flag, _, value in rows for word in (flag, value)), model=MODEL)
    else:
        server = serve(model=MODEL, env={variable: value for _, variable, value in rows})
    props = server.ok("/props")
    assert props["prefix_cache"]["capacity_bytes"] == 5 << 20
    check("command_line", "settings", flatten(props))


def test_flags_that_change_nothing_are_still_accepted(serve):
    server = serve(*IDLE_FLAGS.split(), model=MODEL)
    assert server.ok("/props")["default_generation_settings"]["n_ctx"] == 512


def test_bench_keeps_its_json(cairn):
    flags = "-p 8 -n 2 -d 4 -r 1 -t 1 -c 1024 -ctk kvarn5 -ctv kvarn4 --kv-tail-tokens 256"
    result = cairn("bench", "-m", MODEL, *flags.split(), "--kv-memory", "-o", "json")
    varying = "samples|_ns$|cpu|backend|build|version|file|instruction|device"
    check("command_line", "bench", flatten(json.loads(result.stdout)), varying)


def test_results_go_to_standard_output_and_failures_exit_with_1(cairn):
    answer = cairn(
        "chat", "-m", MODEL, "-t", 1, "-p", "Hi", "--grammar", 'root ::= "ok"', "-l", "126+100"
    )
    assert (answer.returncode, answer.stdout) == (0, "ok\n")
    assert cairn("--version").stdout.startswith("cairn ")
    failure = cairn("inspect", "-m", MODEL.with_name("absent.gguf"))
    assert (failure.returncode, failure.stdout, failure.stderr[:7]) == (1, "", "error: ")
