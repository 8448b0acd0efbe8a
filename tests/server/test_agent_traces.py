"""The prefix cache on traces shaped like a coding agent's, at a third of their size."""

import functools
import json
import subprocess
import sys
from pathlib import Path

import pytest

GENERATOR = Path(__file__).resolve().parents[2] / "bench" / "agent_trace.py"
KVARN4 = ("-ctk", "kvarn4", "-ctv", "kvarn4")


@pytest.fixture(scope="module")
def replayed(cairn, serve, generated_model, tmp_path_factory):
    """What `cairn replay` reports of a seed's trace on a fresh server with these flags."""

    @functools.cache
    def run(seed, *flags):
        trace = tmp_path_factory.mktemp("agent") / "trace.jsonl"
        sizes = ("--scale", "0.33", "--characters-per-token", "1.15")
        trace.write_bytes(
            subprocess.check_output([sys.executable, GENERATOR, "--seed", str(seed), *sizes])
        )
        # Replay would not count what an idle server prefills.
        server = serve(
            *KVARN4, "--no-idle-prefill", *flags, model=generated_model("tiny-long-hybrid")
        )
        result = cairn("replay", trace, "--url", server.url, "-o", "json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_an_agents_session_prefills_little_more_than_the_minimum(replayed, seed):
    assert 1 <= replayed(seed)["totals"]["ratio"] <= 1.15


def test_hints_lower_the_prefill(replayed):
    hinted, plain = replayed(1)["totals"], replayed(1, "--no-state-hints")["totals"]
    assert hinted["minimum_tokens"] == plain["minimum_tokens"]
    assert hinted["prefilled_tokens"] < plain["prefilled_tokens"]


def test_replay_names_the_servers_reasons_for_its_misses(replayed):
    hinted, plain = replayed(1)["requests"], replayed(1, "--no-state-hints")["requests"]
    assert hinted[0]["miss_reason"] == "no_common_prefix"
    # The third request is a new question after the same system prompt and reminders.
    assert plain[2]["reused_tokens"] < hinted[2]["reused_tokens"]
    assert plain[2]["miss_reason"] == "no_state"
