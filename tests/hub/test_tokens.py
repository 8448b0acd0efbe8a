"""The token is found where the hub's own client looks, and goes to the hub alone."""

import pytest
from mock_hub import MockHub, cut_after, hub_fixture, pull_fixture, status  # noqa: F401

REPO = "acme/tiny"
INVALID = status(401, X_Error_Message="Invalid credentials in Authorization header")


@pytest.fixture(autouse=True)
def publish(hub):
    hub.repositories[REPO] = {"tiny-Q8_0.gguf": bytes(2000)}


def log_in(folder, token):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "token").write_text(token)


def tokens_sent(hub, pull, *arguments, **env):
    hub.requests.clear()
    pull.path(REPO, *arguments, **env)
    return {request.authorization for request in hub.requests}


def test_the_token_stays_with_the_hub(hub, pull):
    with MockHub() as other:
        other.repositories = hub.repositories
        next_page = f'<{other.url}/api/models/{REPO}/tree/main>; rel="next"'
        hub.listing_faults = [lambda handler: handler.reply(200, b"[]", {"Link": next_page})]
        hub.file_faults = [
            lambda handler: handler.reply(307, headers={"Location": handler.path}),
            lambda handler: handler.reply(302, headers={"Location": other.url + handler.path}),
        ]
        other.file_faults = [cut_after(1000)]
        result = pull.run(REPO, HF_TOKEN="hf_secret\r\n")
    assert result.returncode == 0
    assert "hf_secret" not in result.stderr
    assert [request.authorization for request in hub.requests] == ["Bearer hf_secret"] * 4
    assert [request.authorization for request in other.requests] == [None, None]


def test_a_token_cannot_add_headers(hub, pull):
    assert "token" in pull.error(REPO, HF_TOKEN="a\r\nX-More: 1")
    assert not hub.requests


def test_the_same_port_of_another_host_gets_no_token(hub, pull):
    with MockHub(host="127.0.0.2", port=hub.server_port) as other:
        other.repositories = hub.repositories
        hub.file_faults = [status(302, Location=f"{other.url}/{REPO}/resolve/main/tiny-Q8_0.gguf")]
        pull.path(REPO, HF_TOKEN="hf_secret")
    assert [request.authorization for request in other.requests] == [None]


def test_each_source_of_a_token_wins_over_the_one_before(hub, pull, tmp_path):
    assert tokens_sent(hub, pull) == {None}
    log_in(pull.cache.parent / "huggingface", "\ufeffusual\r\n")
    log_in(tmp_path / "home", "home")
    log_in(tmp_path, "path")
    assert tokens_sent(hub, pull) == {"Bearer usual"}
    assert tokens_sent(hub, pull, HF_HUB_DISABLE_IMPLICIT_TOKEN="True") == {None}
    env = {"HOME": tmp_path}
    for variable, value, token in [
        ("HF_HOME", "~/home", "home"),
        ("HF_TOKEN_PATH", tmp_path / "token", "path"),
        ("HUGGING_FACE_HUB_TOKEN", "old", "old"),
        ("HF_TOKEN", "new", "new"),
    ]:
        env[variable] = value
        assert tokens_sent(hub, pull, **env) == {f"Bearer {token}"}
    assert tokens_sent(hub, pull, "--hf-token", "flag", **env) == {"Bearer flag"}


def test_a_mirror_gets_a_given_token_but_not_the_saved_login(hub, pull):
    log_in(pull.cache.parent / "huggingface", "saved")
    with MockHub(host="127.0.0.2") as mirror:
        mirror.repositories = hub.repositories
        assert tokens_sent(mirror, pull, HF_ENDPOINT=mirror.url) == {None}
        assert tokens_sent(mirror, pull, HF_ENDPOINT=mirror.url, HF_TOKEN="a") == {"Bearer a"}


def test_a_damaged_or_expired_login_does_not_keep_a_public_model_away(hub, pull):
    log_in(pull.cache.parent / "huggingface", "expired")
    hub.listing_faults = [INVALID]
    result = pull.run(REPO)
    assert result.returncode == 0
    assert "trying without it" in result.stderr
    assert [request.authorization for request in hub.requests] == ["Bearer expired", None, None]
    log_in(pull.cache.parent / "huggingface", "a\nX-More: 1")
    assert tokens_sent(hub, pull) == {None}


def test_a_wrong_token_that_was_given_is_named(hub, pull):
    hub.listing_faults = [INVALID]
    assert "the token is wrong or has expired" in pull.error(REPO, HF_TOKEN="wrong")
    assert len(hub.requests) == 1
