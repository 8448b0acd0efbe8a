"""Every drafter that needs no hidden states gives the answers of a server without one."""

import functools
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

SHORT_KEYS = {
    "ngram-simple": ["--spec-ngram-simple-size-n", 2],
    "ngram-map-k": ["--spec-ngram-map-k-size-n", 3, "--spec-ngram-map-k-min-n", 2],
    "ngram-map-k4v": ["--spec-ngram-map-k4v-size-n", 4, "--spec-ngram-map-k4v-size-m", 2],
    "ngram-mod": ["--spec-ngram-mod-n-match", 2, "--spec-ngram-mod-n-min", 2],
    "ngram-cache": [],
}
TARGETS = [
    ("tiny-wide-heads", "f16"),
    ("tiny-wide-heads", "kvarn4"),
    ("tiny-least-hybrid", "f16"),
    ("tiny-least-hybrid", "kvarn4"),
]
# Random weights repeat themselves only when they have few letters to choose from.
FEW_LETTERS = {"logit_bias": [[ord(letter), 40] for letter in "abc"]}
GUARD = {
    "reasoning_budget_start_tag": "<think>",
    "reasoning_budget_end_tag": "</think>",
    "reasoning_loop_min_tokens": 24,
    "reasoning_loop_min_coverage": 12,
    "reasoning_loop_check_interval": 7,
}


def letters(seed, count=240):
    return random.Random(seed).choices(b"abc", k=count)


def completion(prompt, **fields):
    body = {"prompt": prompt, "n_predict": 40, "n_probs": 2, "return_tokens": True, "seed": 5}
    return body | FEW_LETTERS | fields


# The answers cross the end of the second page, which is the first that KVarN seals.
REQUESTS = {
    "greedy": completion(letters(1), temperature=0, n_predict=160),
    "sampled": completion(letters(2), temperature=1.5, repeat_penalty=1.2, n_predict=160),
    "grammar": completion(letters(3), grammar='root ::= ("abca" [ab] "cab" [bc]){5} "."'),
    "stop": completion(letters(4) + list(b"abcabcabc"), grammar='root ::= "abc"{9} "d" "abc"{9}')
    | {"stop": ["cda"]},
    "loop": completion("b" * 240 + "<think>\n", logit_bias=[[ord("x"), 1000]], n_predict=90)
    | GUARD,
}


def outcome(reply):
    """Without what may differ: times, slots and the cache's part."""
    names = "tokens content completion_probabilities stop_type stopping_word loop_guard"
    return {name: reply.get(name) for name in names.split()}


def draft_counts(replies):
    timings = [reply["timings"] for reply in replies]
    return tuple(sum(each[name] for each in timings) for name in ("draft_n_accepted", "draft_n"))


@pytest.fixture(scope="module")
def start(serve, generated_model):
    def with_type(kind, shape="tiny-wide-heads", cache="f16", *more):
        flags = ["-c", 1024, "-ctk", cache, "-ctv", cache, "--spec-type", kind, "--metrics"]
        flags += ["--spec-dm-controller", "off", *SHORT_KEYS.get(kind, []), *more]
        return serve(*flags, model=generated_model(shape))

    return with_type


@pytest.fixture(scope="module")
def plain(start):
    @functools.cache
    def outcomes(shape, cache):
        server = start("none", shape, cache)
        replies = {name: server.ok("/completion", body) for name, body in REQUESTS.items()}
        assert "draft_n" not in replies["greedy"]["timings"]
        assert replies["stop"]["stopping_word"] == "cda"
        assert replies["loop"]["loop_guard"]["interventions"] > 0
        return {name: outcome(reply) for name, reply in replies.items()}

    return outcomes


def check_against(expected, server):
    alone = {name: server.ok("/completion", body) for name, body in REQUESTS.items()}
    assert {name: outcome(reply) for name, reply in alone.items()} == expected
    accepted, drafted = draft_counts(alone.values())
    assert 0 < accepted < drafted
    assert [name for name, reply in alone.items() if draft_counts([reply])[0] == 0] == []

    with ThreadPoolExecutor(len(REQUESTS)) as clients:
        together = clients.map(functools.partial(server.ok, "/completion"), REQUESTS.values())
        assert [outcome(reply) for reply in together] == list(expected.values())
    assert "drafted nothing" not in server.log()


@pytest.mark.parametrize(("shape", "cache"), TARGETS)
@pytest.mark.parametrize("kind", SHORT_KEYS)
def test_ngrams_change_no_token(start, plain, kind, shape, cache):
    check_against(plain(shape, cache), start(kind, shape, cache))


@pytest.mark.parametrize(("shape", "cache"), TARGETS)
def test_a_draft_model_changes_no_token(start, plain, generated_model, shape, cache):
    flags = ("-md", generated_model(shape, "Q4_0"), "-ctkd", cache, "-ctvd", cache)
    server = start("draft-simple", shape, cache, *flags, "--spec-draft-n-max", 8)
    # A bias would leave the draft model nothing to guess.
    for temperature in (0, 0.5):
        unbiased = completion(letters(6), logit_bias=[], n_predict=160, ignore_eos=True)
        unbiased |= {"temperature": temperature}
        reply = server.ok("/completion", unbiased)
        without = server.ok("/completion", unbiased | {"speculative.n_max": 0})
        assert outcome(reply) == outcome(without)
        accepted, drafted = draft_counts([reply])
        assert 0 < accepted < drafted

    alone = {name: outcome(server.ok("/completion", body)) for name, body in REQUESTS.items()}
    assert alone == plain(shape, cache)
    with ThreadPoolExecutor(len(REQUESTS) + 1) as clients:
        bodies = [unbiased, *REQUESTS.values()]
        together = clients.map(functools.partial(server.ok, "/completion"), bodies)
        assert [outcome(each) for each in together] == [outcome(reply), *alone.values()]
    assert "drafted nothing" not in server.log()


@pytest.mark.parametrize("shape", ["tiny-wide-heads", "tiny-least-hybrid", "tiny-gemma3"])
def test_a_model_agrees_with_every_draft_of_its_own(serve, generated_model, shape):
    model = generated_model(shape)
    flags = ("-ctk", "kvarn4", "-ctv", "kvarn4", "-ctkd", "kvarn4", "-ctvd", "kvarn4")
    server = serve("-c", 1024, "-md", model, *flags, "--spec-dm-controller", "off", model=model)
    assert server.ok("/props")["speculation"]["types"] == ["draft-simple"]
    body = {"prompt": letters(7), "temperature": 0, "n_predict": 41}
    reply = server.ok("/completion", body)
    assert (reply["tokens_predicted"], *draft_counts([reply])) == (41, 30, 30)


def test_the_controller_changes_no_token(serve, generated_model, plain):
    server = serve("-c", 1024, model=generated_model("tiny-wide-heads"))
    replies = {name: outcome(server.ok("/completion", body)) for name, body in REQUESTS.items()}
    assert replies == plain("tiny-wide-heads", "f16")


@pytest.fixture(scope="module")
def drafting(start):
    return start("ngram-simple")


def test_a_stream_has_every_token_and_its_probability_once(drafting, plain):
    *parts, last = drafting.events("/completion", REQUESTS["greedy"])
    expected = plain("tiny-wide-heads", "f16")["greedy"]
    for name in ("tokens", "completion_probabilities"):
        assert [each for part in parts for each in part.get(name, [])] == expected[name]
    assert "".join(part["content"] for part in parts) == expected["content"]
    assert last["timings"]["draft_n_accepted"] > 0


def test_choices_are_unchanged_and_their_drafts_add_up(start):
    server = start("ngram-simple")
    body = {"messages": [{"role": "user", "content": bytes(letters(8)).decode()}], "n": 3}
    body |= FEW_LETTERS | {"max_tokens": 60, "seed": 1, "logprobs": True, "top_logprobs": 2}
    reply = server.ok("/v1/chat/completions", body)
    counts = server.ok("/status")["speculation"]
    assert draft_counts([reply]) == (counts["accepted_tokens"], counts["drafted_tokens"])
    assert counts["accepted_tokens"] > 0

    without = server.ok("/v1/chat/completions", body | {"speculative": {"n_max": 0}})
    assert (without["choices"], draft_counts([without])) == (reply["choices"], (0, 0))
    chunks = server.events("/v1/chat/completions", body)[:-1]
    deltas = [choice for chunk in chunks for choice in chunk["choices"]]
    for whole in reply["choices"]:
        own = [each["logprobs"] for each in deltas if each["index"] == whole["index"]]
        streamed = [entry for each in own if each for entry in each["content"]]
        assert streamed == whole["logprobs"]["content"]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/completions", {"prompt": "a", "max_tokens": 30}),
        ("/v1/responses", {"input": "a", "max_output_tokens": 30}),
        ("/v1/messages", {"messages": [{"role": "user", "content": "a"}], "max_tokens": 30}),
    ],
)
def test_each_dialect_counts_drafts(drafting, path, body):
    body = body | {"logit_bias": [[ord("x"), 1000]]}
    assert draft_counts([drafting.ok(path, body)])[0] > 20
    assert draft_counts([drafting.ok(path, body | {"speculative.n_max": 0})]) == (0, 0)


def test_the_metrics_and_the_log_have_the_counts_of_the_response(start):
    server = start("ngram-simple")
    body = completion("xxxx", logit_bias=[[ord("x"), 1000]], n_predict=13)
    assert draft_counts([server.ok("/completion", body | {"speculative.n_max": 2})]) == (8, 8)
    server.wait_for_log("8 of 8 drafted tokens accepted")
    page = server.send("/metrics").getresponse().read().decode()
    for line in (
        "drafts_total 4",
        "draft_tokens_total 8",
        "accepted_tokens_total 8",
        'accepted_tokens_per_pos_total{position="1"} 4',
        'accepted_tokens_per_pos_total{position="2"} 0',
    ):
        assert f"\nllamacpp:spec_decode_num_{line}\n" in page
    assert "\nllamacpp:n_busy_slots_per_decode 1\n" in page


@pytest.mark.parametrize("field", [{"speculative.n_max": "3"}, {"speculative": {"n_max": -2}}])
def test_a_bad_limit_is_refused_by_name(drafting, field):
    status, reply = drafting.request("/completion", {"prompt": "a"} | field)
    assert status == 400 and "n_max" in json.dumps(reply)
