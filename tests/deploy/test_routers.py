"""Three workers behind each router, with its configuration from deploy/."""

import os
import sys
import urllib.request
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[2] / "bench"))

from failover import ask, fail_over, small_talk  # noqa: E402
from fleet import find_haproxy, gateway, haproxy, workers_of  # noqa: E402
from scale_out import measure_reuse, write_traces  # noqa: E402

pytestmark = pytest.mark.unsanitized
needs_haproxy = pytest.mark.skipif(
    not find_haproxy() and not os.environ.get("CAIRN_REQUIRE_SYSTEM_PACKAGES"),
    reason="haproxy is missing; .ci/install-system-packages installs it",
)
ROUTERS = [gateway, pytest.param(haproxy, marks=needs_haproxy)]


@pytest.fixture(scope="module")
def model(generated_model):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("LLAMA_")]:
            patch.delenv(name)
        yield generated_model("tiny-long-hybrid")


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    return write_traces(tmp_path_factory.mktemp("traces"), sessions=1, scale=0.1)


@pytest.fixture(scope="module")
def alone(model, traces):
    return measure_reuse(model, None, traces)


@pytest.mark.parametrize("router", ROUTERS)
def test_a_session_keeps_nine_tenths_of_one_workers_reuse(model, router, traces, alone):
    routed = measure_reuse(model, router, traces)
    assert routed.prompt_tokens == alone.prompt_tokens
    assert routed.reused_tokens >= 0.9 * alone.reused_tokens > 0.5 * alone.prompt_tokens


@pytest.mark.parametrize("router", ROUTERS)
def test_a_killed_worker_fails_only_its_streams_and_the_retry_resumes(model, router, traces):
    result = fail_over(model, router, traces[0])
    assert result.streams[0] == (result.victim, False)
    elsewhere = [ended_well for worker, ended_well in result.streams if worker != result.victim]
    assert elsewhere and all(elsewhere)
    assert result.retry["timings"]["cache_source"] == "disk"
    # The system prompt alone is three quarters of it.
    assert result.retry["timings"]["cache_n"] > 0.95 * result.earlier_tokens


@needs_haproxy
def test_haproxy_spreads_sessions_and_keeps_each_on_its_worker(model):
    with workers_of(model) as workers, haproxy(workers) as router:
        first, second = (
            [ask(router, small_talk(turn, 1), f"session-{each}")["model"] for each in range(20)]
            for turn in range(2)
        )
    assert first == second and set(first) == set(workers)


def test_the_gateway_gathers_the_workers_gauges_and_shuts_out_foreign_pages(model):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with workers_of(model, "--metrics") as workers, gateway(workers) as router:
        with direct.open(f"{router.url}/engine_metrics") as page:
            gauges = [line for line in page.read().decode().splitlines() if "_deferred{" in line]
        request = urllib.request.Request(
            f"{router.url}/v1/models", headers={"Origin": "https://example.com"}
        )
        with direct.open(request) as response:
            assert "Access-Control-Allow-Origin" not in response.headers
    assert all(any(worker.url in line for line in gauges) for worker in workers.values())
