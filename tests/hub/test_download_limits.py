"""A hub that never finishes cannot hold a pull for ever."""

import pytest
from mock_hub import hub_fixture, pull_fixture, status  # noqa: F401

REPO = "acme/tiny"


@pytest.mark.parametrize(("page_bytes", "pages"), [(2, 1000), (10 << 20, 7)], ids=["many", "large"])
def test_an_endless_listing_ends(hub, pull, page_bytes, pages):
    def page(handler):
        following = f"{hub.url}/api/models/{REPO}/tree/main?cursor={len(hub.requests)}"
        handler.reply(200, b"[]".ljust(page_bytes), {"Link": f'<{following}>; rel="next"'})

    hub.listing_faults = [page] * 2000
    assert "does not end" in pull.error(REPO)
    assert len(hub.requests) == pages


def test_a_hub_that_stays_busy_is_asked_five_times(hub, pull):
    hub.listing_faults = [status(503)] * 9
    assert "503" in pull.error(REPO)
    assert len(hub.requests) == 5
