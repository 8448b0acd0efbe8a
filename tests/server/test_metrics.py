"""/metrics, read by Prometheus's own parser and compared with what the responses said."""

import json
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families
from raw_http import LONG_CONTEXT, SHORT, exchange, start_endless_stream, wait_until
from saved_states import HYBRID, prompt_of

COUNTERS = """prompt_tokens_total prompt_tokens_cached_total prompt_seconds_total
tokens_predicted_total tokens_predicted_seconds_total n_decode_total
prompt_cache_admission_attempts_total prompt_cache_admission_successes_total
prompt_cache_admission_failures_total prompt_cache_restore_attempts_total
prompt_cache_restore_successes_total prompt_cache_restore_failures_total"""
GAUGES = """prompt_tokens_seconds predicted_tokens_seconds requests_processing requests_deferred
n_busy_slots_per_decode prompt_cache_accounted_bytes kv_tail_requested_tokens kv_tail_exact_tokens
kv_tail_complete_groups kv_tail_partial_groups kv_tail_none_groups kv_tail_degraded_sequences
n_tokens_max"""


def scrape(server):
    """Each sample by its name without the prefix, and then the number in its label, if any."""
    response = exchange(server, "GET", "/metrics")
    assert response.getheader("Content-Type").startswith("text/plain; version=0.0.4")
    samples = {}
    for family in text_string_to_metric_families(response.data.decode()):
        assert family.type != "unknown" and family.documentation
        for sample in family.samples:
            name = sample.name.partition(":")[2]
            labels = [float(value) for value in sample.labels.values()]
            samples[(name, *labels) if labels else name] = sample.value
    return samples


def test_the_route_is_off_without_its_flag(server):
    status, reply = server.request("/metrics")
    assert status == 501 and "--metrics" in reply["error"]["message"]


def test_the_counts_are_those_of_the_responses(serve, generated_model):
    flags = ("-c", 2048, "-ctk", "q8_0", "-ctv", "q8_0", "--kv-tail-tokens", 128)
    server = serve(*flags, model=generated_model(HYBRID), env={"LLAMA_ARG_ENDPOINT_METRICS": 1})
    page = exchange(server, "GET", "/metrics").data.decode()
    for kind, names in [("counter", COUNTERS), ("gauge", GAUGES)]:
        assert [
            name for name in names.split() if f"TYPE llamacpp:{name} {kind}\n" not in page
        ] == []
    assert scrape(server)["predicted_tokens_seconds"] == 0

    body = {"prompt": prompt_of(0, 300), "ignore_eos": True}
    first = server.ok("/completion", body | {"n_predict": 9})["timings"]
    second = server.events("/completion", body | {"n_predict": 5})[-1]["timings"]
    total = {name: first[name] + second[name] for name in first if name.endswith(("_n", "_ms"))}
    status = server.ok("/status")
    samples = scrape(server)
    expected = {
        "prompt_tokens_total": total["prompt_n"],
        "prompt_tokens_cached_total": total["cache_n"],
        "prompt_seconds_total": total["prompt_ms"] / 1000,
        "prompt_tokens_seconds": 1000 * total["prompt_n"] / total["prompt_ms"],
        "tokens_predicted_total": 14,
        "tokens_predicted_seconds_total": total["predicted_ms"] / 1000,
        "predicted_tokens_seconds": 1000 * 12 / total["predicted_ms"],
        "n_tokens_max": 309,
        "n_decode_total": status["scheduler"]["steps"],
        "n_busy_slots_per_decode": 14 / status["scheduler"]["steps"],
        "prompt_cache_restore_successes_total": 1,
        "prompt_cache_accounted_bytes": status["state"]["bytes"],
        "kv_tail_exact_tokens": 128,
        "kv_tail_complete_groups": 1,
        "queue_seconds_count": 2,
        "time_to_first_token_seconds_count": 2,
        "time_between_tokens_seconds_count": 12,
        "request_seconds_count": 2,
    }
    assert total["cache_n"] > 0
    assert {name: samples[name] for name in expected} == pytest.approx(expected)

    gaps = [first["predicted_ms"] / 8000] * 8 + [second["predicted_ms"] / 4000] * 4
    buckets = {key[1]: samples[key] for key in samples if "time_between" in key[0]}
    assert len(buckets) > 10
    assert buckets == {bound: sum(gap <= bound for gap in gaps) for bound in buckets}


def test_a_chat_with_several_choices_counts_once(serve):
    server = serve("--metrics", "-c", 2048, "-np", 2)
    body = {"messages": [{"role": "user", "content": "stone " * 60}], "ignore_eos": True}
    usage = server.ok("/v1/chat/completions", body | {"n": 3, "max_tokens": 5})["usage"]
    expected = {
        "prompt_tokens_total": usage["prompt_tokens"],
        "prompt_tokens_cached_total": 0,
        "tokens_predicted_total": 15,
        "n_tokens_max": usage["prompt_tokens"] + 5,
        "queue_seconds_count": 1,
        "time_to_first_token_seconds_count": 1,
        "time_between_tokens_seconds_count": 12,
        "request_seconds_count": 1,
    }
    samples = scrape(server)
    assert {name: samples[name] for name in expected} == expected


def test_time_in_the_queue_counts_towards_the_first_token(serve):
    server = serve("--metrics", "-np", 1, *LONG_CONTEXT)
    running = start_endless_stream(server)
    queued = server.send("/completion", SHORT)
    wait_until(lambda: scrape(server)["requests_deferred"] == 1)
    assert scrape(server)["requests_processing"] == 1
    time.sleep(0.3)
    running.close()
    json.load(queued.getresponse())
    samples = scrape(server)
    queue, first_token, whole = (
        samples[f"{name}_seconds_sum"] for name in ["queue", "time_to_first_token", "request"]
    )
    assert 0.25 < queue < first_token < whole
    assert (samples["requests_cancelled_total"], samples["request_seconds_count"]) == (1, 1)
