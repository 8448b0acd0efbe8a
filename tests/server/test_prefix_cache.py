"""The prefix cache through HTTP: what is reused, that it changes no bit, and how a miss is told."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

CHAT = "/v1/chat/completions"
MODELS = {
    "hybrid": ("tiny-long-hybrid", "-ctk", "kvarn4", "-ctv", "kvarn4"),
    "dense": ("tiny-qwen3",),
}
# The word before a hint, and a turn's markers in a vocabulary of little more than bytes.
SLACK = 20
SALTS = itertools.count()


def prose(topic, sentences):
    return " ".join(f"{topic} has rule {number}." for number in range(sentences))


def say(role, content):
    return {"role": role, "content": content}


SYSTEM = say("system", prose("Walking", 24))
QUESTION = say("user", prose("Weather", 10))
ANSWER = say("assistant", prose("Packing", 10))
FOLLOW_UP = say("user", prose("Camping", 10))
OTHER = say("user", prose("Rivers", 10))


class Client:
    """Has a salt of its own, and so an empty cache."""

    def __init__(self, server):
        self.server = server
        self.salt = f"secret-salt-{next(SALTS)}"

    def body(self, *messages, **fields):
        usual = {"max_tokens": 4, "temperature": 0, "ignore_eos": True, "top_logprobs": 5}
        return usual | {"messages": messages, "cache_salt": self.salt} | fields

    def ask(self, *messages, **fields):
        return self.server.ok(CHAT, self.body(*messages, **fields))

    def timings(self, *messages, **fields):
        """Of a request whose answer has the bits of a cold one's."""
        reply = self.ask(*messages, **fields)
        cold = self.ask(*messages, **fields | {"cache_prompt": False})
        assert len(reply["choices"][0]["logprobs"]["content"]) == 4
        assert (cold["choices"], cold["timings"]["cache_n"]) == (reply["choices"], 0)
        cached = reply["usage"]["prompt_tokens_details"]["cached_tokens"]
        assert cached == reply["timings"]["cache_n"]
        return reply["timings"]

    def length(self, *messages):
        body = {"messages": messages, "add_generation_prompt": False}
        text = self.server.ok("/apply-template", body)["prompt"]
        return len(self.server.ok("/tokenize", {"content": text})["tokens"])


@pytest.fixture(scope="module")
def start(serve, generated_model):
    def start(*flags, kind="hybrid", env=None, template=("--chat-template", "chatml")):
        shape, *cache = MODELS[kind]
        return serve("-c", 16384, *template, *cache, *flags, model=generated_model(shape), env=env)

    return start


@pytest.fixture(scope="module")
def servers(start):
    return {kind: start("-ub", 64, kind=kind) for kind in MODELS}


@pytest.fixture(params=MODELS)
def client(servers, request):
    return Client(servers[request.param])


@pytest.fixture
def hybrid(servers):
    return Client(servers["hybrid"])


def test_a_new_question_reuses_the_system_prompt(client):
    client.ask(SYSTEM, QUESTION)
    timings = client.timings(SYSTEM, OTHER)
    assert client.length(SYSTEM) - 2 <= timings["cache_n"] <= timings["cache_lcp_n"]
    assert timings["cache_reason"] == "committed"


def test_a_follow_up_reuses_the_turn_before_it_though_the_answer_differs(client):
    client.ask(SYSTEM, QUESTION)
    timings = client.timings(SYSTEM, QUESTION, ANSWER, FOLLOW_UP)
    assert timings["cache_n"] >= client.length(SYSTEM, QUESTION) - SLACK
    assert timings["cache_miss"] is None


def test_a_follow_up_reuses_the_turn_though_history_drops_the_assistants_opening(start, tmp_path):
    template = tmp_path / "thinking.jinja"
    template.write_text(
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n(thought: none)\n{% endif %}"
    )
    client = Client(start(template=("--chat-template-file", template)))
    client.ask(SYSTEM, QUESTION)
    timings = client.timings(SYSTEM, QUESTION, ANSWER, FOLLOW_UP)
    assert timings["cache_n"] >= client.length(SYSTEM, QUESTION) - SLACK


def test_an_identical_retry_computes_one_token(client):
    total = client.ask(SYSTEM, QUESTION)["usage"]["prompt_tokens"]
    timings = client.timings(SYSTEM, QUESTION)
    counts = [timings[f"cache_{name}"] for name in ["n", "lcp_n", "planned_n", "reprocessed_n"]]
    assert counts == [total - 1, total - 1, total - 1, 1]
    assert timings["cache_source"] in {"live", "checkpoint"}
    assert timings["cache_miss"] is None


def test_an_edited_turn_reuses_the_history_and_says_where_it_diverged(client):
    client.ask(SYSTEM, QUESTION, ANSWER, FOLLOW_UP)
    timings = client.timings(SYSTEM, QUESTION, ANSWER, OTHER)
    history = client.length(SYSTEM, QUESTION, ANSWER)
    assert timings["cache_n"] >= history - SLACK
    header = len(["<|im_start|>", "user", "\n"])
    place = {"token": history + header, "message": 3, "role": "user"}
    assert timings["cache_miss"] == {"reason": "diverged", "lost_n": timings["prompt_n"]} | place


def test_a_changed_last_part_reuses_the_parts_before_it(hybrid):
    def with_reminder(reminder):
        return say("user", [{"type": "text", "text": t} for t in [QUESTION["content"], reminder]])

    hybrid.ask(SYSTEM, with_reminder(prose("Monday", 4)))
    timings = hybrid.timings(SYSTEM, with_reminder(prose("Friday", 4)))
    assert timings["cache_n"] >= hybrid.length(SYSTEM, QUESTION) - SLACK


def test_a_changed_prefill_reuses_the_question(hybrid):
    hybrid.ask(SYSTEM, QUESTION, ANSWER)
    timings = hybrid.timings(SYSTEM, QUESTION, say("assistant", prose("Boots", 4)))
    assert timings["cache_n"] >= hybrid.length(SYSTEM, QUESTION) - SLACK
    assert (timings["cache_miss"]["message"], timings["cache_miss"]["role"]) == (2, "assistant")


def test_concurrent_answers_have_the_bits_of_cold_ones(client):
    questions = [say("user", prose(f"Topic {number}", 1 + number)) for number in range(6)]
    with ThreadPoolExecutor(len(questions)) as pool:
        replies = list(pool.map(lambda question: client.ask(SYSTEM, question), questions))
    for question, reply in zip(questions, replies, strict=True):
        assert reply["choices"] == client.ask(SYSTEM, question, cache_prompt=False)["choices"]
    system = client.length(SYSTEM)
    assert sum(reply["timings"]["cache_n"] < system - SLACK for reply in replies) == 1


def test_a_salt_partitions_the_cache_and_stays_out_of_the_log(client):
    client.ask(SYSTEM, QUESTION)
    for salt in [client.salt + "b", None]:
        timings = client.ask(SYSTEM, QUESTION, cache_salt=salt)["timings"]
        assert (timings["cache_lcp_n"], timings["cache_source"]) == (0, "none")
        assert timings["cache_reason"] == timings["cache_miss"]["reason"] == "no_common_prefix"
    assert "secret-salt" not in client.server.log()


def test_a_request_without_the_cache_leaves_nothing_in_it(client):
    timings = client.ask(SYSTEM, QUESTION, cache_prompt=False)["timings"]
    assert timings["cache_reason"] == timings["cache_miss"]["reason"] == "disabled"
    assert client.ask(SYSTEM, QUESTION)["timings"]["cache_lcp_n"] == 0


@pytest.mark.parametrize("route", ["/completion", "/v1/completions"])
def test_plain_prompts_are_cached_too(client, route):
    def timings(prompt, **fields):
        body = {"prompt": prompt, "max_tokens": 1, "cache_salt": client.salt} | fields
        return client.server.ok(route, body)["timings"]

    prompt = list(range(200))
    timings(prompt)
    assert timings([*prompt, 7, 7])["cache_n"] >= 199
    assert timings(prompt, cache_prompt=False)["cache_n"] == 0
    miss = timings(prompt[:100] + [7] * 50)["cache_miss"]
    assert (miss["token"], miss["message"], miss["role"]) == (100, None, None)


def test_a_closed_connection_keeps_its_progress(client):
    def wait_for(group, name, least):
        deadline = time.monotonic() + 60
        while client.server.ok("/status")[group][name] < before[group][name] + least:
            assert time.monotonic() < deadline
            time.sleep(0.002)

    # With no limit the request cannot end before the connection does, however fast its prompt is.
    messages = [say("user", prose("Walking", 60))]
    before = client.server.ok("/status")
    connection = client.server.send(CHAT, client.body(*messages, max_tokens=-1, stream=True))
    wait_for("metrics", "prompt_tokens", 128)
    connection.close()
    wait_for("requests", "cancelled", 1)
    read = client.server.ok("/status")["metrics"]["prompt_tokens"]
    assert client.timings(*messages)["cache_n"] >= read - before["metrics"]["prompt_tokens"] - 1


def test_a_change_inside_the_system_prompt_is_explained_and_then_learned(hybrid):
    def system(path):
        return say("system", f"{SYSTEM['content']} {path} {prose('Secrecy', 5)}")

    hybrid.ask(system("alpha"), QUESTION)
    timings = hybrid.server.events(CHAT, hybrid.body(system("omega"), QUESTION))[-2]["timings"]
    miss = timings["cache_miss"]
    assert timings["cache_reason"] == "no_restorable_checkpoint"
    assert (miss["reason"], miss["message"], miss["role"]) == ("no_state", 0, "system")
    assert miss["token"] == timings["cache_lcp_n"] > hybrid.length(SYSTEM) - SLACK
    assert miss["lost_n"] > miss["token"]
    line = f"token {miss['token']} in message 0 (system), {miss['lost_n']} tokens lost: no_state"
    hybrid.server.wait_for_log(line)
    assert not any(word in hybrid.server.log() for word in ["omega", "Secrecy"])
    assert hybrid.timings(system("delta"), QUESTION)["cache_n"] >= miss["token"] - SLACK


def test_an_eviction_is_explained(start, hybrid):
    one_chat = -hybrid.server.ok("/status")["state"]["bytes"]
    hybrid.ask(QUESTION)
    one_chat += hybrid.server.ok("/status")["state"]["bytes"]
    client = Client(start("--cache-ram", f"{one_chat}b"))
    for topic in ["Weather", "Rivers", "Boots", "Maps", "Tents", "Weather"]:
        timings = client.ask(say("user", prose(topic, 10)))["timings"]
    assert timings["cache_reason"] == "memory_cleared"
    assert timings["cache_miss"]["reason"] == "evicted"
    assert timings["cache_miss"]["lost_n"] >= timings["prompt_n"] - 1
    state = client.server.ok("/status")["state"]
    assert state["evictions"] > 0
    assert 0 < state["bytes"] <= state["capacity_bytes"] == one_chat


def test_status_counts_what_the_responses_said(start):
    client = Client(start())
    questions = [QUESTION, OTHER, OTHER]
    timings = [client.ask(SYSTEM, question)["timings"] for question in questions]
    status = client.server.ok("/status")

    def total(name):
        return sum(each[name] for each in timings)

    counts = {"lookups": 3, "hits": 2, "cold_misses": 1, "hit_rate": 2 / 3}
    counts |= {"reused_tokens": total("cache_n"), "kv_hit_tokens": total("cache_lcp_n")}
    # One boundary, and the ends of two turns.
    counts |= {"hint_publications": 3, "hint_publication_failures": 0}
    assert counts.items() <= status["cache"].items()
    counts = {"hits": 2, "misses": 1, "boundary_entries": 1, "boundary_capacity": 4}
    assert counts.items() <= status["state"].items()
    assert 0 < status["state"]["bytes"] <= status["kv"]["peak_bytes"]
    assert status["requests"] == {"finished": 3, "cancelled": 0, "failed": 0}
    metrics = status["metrics"]
    assert (metrics["prompt_tokens"], metrics["generated_tokens"]) == (total("prompt_n"), 12)
    assert status["disk"] is None


def test_a_request_runs_under_the_slot_that_it_names(hybrid):
    for asked, slot in [(2, 2), (7, 3), (-1, 0)]:
        body = {"prompt": "a", "n_predict": 1, "id_slot": asked}
        assert hybrid.server.ok("/completion", body)["id_slot"] == slot


@pytest.mark.parametrize(
    "field",
    [{"cache_salt": 5}, {"cache_salt": "x" * 1025}, {"cache_prompt": "no"}, {"id_slot": -2}],
)
def test_a_wrong_cache_field_is_named(hybrid, field):
    status, reply = hybrid.server.request(CHAT, hybrid.body(QUESTION, **field))
    assert status == 400
    assert next(iter(field)) in reply["error"]["message"]


def test_status_needs_the_key(start):
    server = start("--api-key", "key")
    assert server.request("/status")[0] == 401
    assert server.request("/status", headers={"X-Api-Key": "key"})[0] == 200


def test_without_hints_a_new_question_starts_from_a_rolling_checkpoint(start):
    client = Client(start("--no-state-hints", "-cpent", 256, env={"SPLASH_BOUNDARY_STATES": 7}))
    client.ask(SYSTEM, QUESTION)
    assert client.timings(SYSTEM, OTHER)["cache_n"] == 256
    settings = {"checkpoint_every_n_tokens": 256, "boundary_states": 7, "state_hints": False}
    assert settings.items() <= client.server.ok("/props")["prefix_cache"].items()


def test_a_request_may_turn_on_the_cache_that_a_flag_turned_off(start):
    client = Client(start("--no-cache-prompt", "-cram", -1, "-cpent", -1, "--ctx-checkpoints", 8))
    assert client.ask(QUESTION)["timings"]["cache_reason"] == "disabled"
    client.ask(QUESTION, cache_prompt=True)
    assert client.ask(QUESTION, cache_prompt=True)["timings"]["prompt_n"] == 1
    settings = client.server.ok("/props")["prefix_cache"]
    assert settings["checkpoint_every_n_tokens"] == 0
    assert settings["capacity_bytes"] == client.server.ok("/status")["kv"]["budget_bytes"]


def test_no_memory_for_the_cache_keeps_nothing_and_says_so(start):
    client = Client(start(env={"LLAMA_ARG_CACHE_RAM": 0}))
    client.ask(QUESTION)
    assert client.ask(QUESTION)["timings"]["cache_reason"] == "disabled"
    assert "--cache-ram 0 keeps no state" in client.server.log()
