"""llama-server's /slots: listing, saving, restoring and erasing."""

import shutil
from pathlib import Path

import pytest
from saved_states import HYBRID, KVARN4, complete, flip_bit, kill, prompt_of

PROMPT = prompt_of(0)
CHAT = [
    {"role": "system", "content": "Answer briefly. " * 20},
    {"role": "user", "content": "What is a cairn? " * 20},
]
FOLLOW_UP = [
    *CHAT,
    {"role": "assistant", "content": "Stones."},
    {"role": "user", "content": "Why?"},
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("slots")


@pytest.fixture(scope="module")
def start(serve, generated_model, folder, tmp_path_factory):
    home = {"XDG_CACHE_HOME": tmp_path_factory.mktemp("home")}

    def started(*flags, weights="Q8_0"):
        model = generated_model(HYBRID, weights)
        return serve(*KVARN4, "-np", 2, "--slot-save-path", folder, *flags, model=model, env=home)

    return started


@pytest.fixture(scope="module")
def server(start):
    return start()


def act(server, action, name, slot=0):
    return server.ok(f"/slots/{slot}?action={action}", {"filename": name})


def refusal(server, path, body):
    status, reply = server.request(path, body)
    assert (status, reply["error"]["type"]) == (400, "invalid_request_error")
    return reply["error"]["message"]


def chat(server, messages, **fields):
    body = {"messages": messages, "max_tokens": 4, "temperature": 0, "logprobs": True}
    reply = server.ok("/v1/chat/completions", body | fields)
    return reply["timings"], reply["choices"][0]["logprobs"]


@pytest.fixture(scope="module")
def saved_chat(start, folder):
    server = start()
    timings, _ = chat(server, CHAT, id_slot=1)
    reply = act(server, "save", "chat.bin", slot=1)
    kill(server)
    assert reply.pop("timings")["save_ms"] > 0
    assert reply == {
        "id_slot": 1,
        "filename": "chat.bin",
        "n_saved": timings["prompt_n"] + timings["predicted_n"] - 1,
        "n_written": (folder / "chat.bin").stat().st_size,
    }
    return reply


def expect_follow_up_to_hit(server, saved):
    timings, answer = chat(server, FOLLOW_UP)
    assert timings["cache_n"] > 0.95 * saved["n_saved"]
    assert answer == chat(server, FOLLOW_UP, cache_prompt=False)[1]


def test_a_chat_goes_on_after_a_restart(start, saved_chat):
    server = start()
    reply = act(server, "restore", "chat.bin")
    assert reply.pop("timings")["restore_ms"] > 0
    assert reply == {
        "id_slot": 0,
        "filename": "chat.bin",
        "n_restored": saved_chat["n_saved"],
        "n_read": saved_chat["n_written"],
        "n_prefilled": 0,
    }
    expect_follow_up_to_hit(server, saved_chat)


@pytest.mark.parametrize(
    ("flags", "weights"), [(("-ctk", "q8_0", "-ctv", "q8_0"), "Q8_0"), ((), "F16")]
)
def test_other_settings_or_weights_prefill(start, saved_chat, flags, weights):
    server = start(*flags, weights=weights)
    assert act(server, "restore", "chat.bin")["n_prefilled"] == saved_chat["n_saved"]
    assert "needs a prefill" in server.log()
    assert server.ok("/slots")[0]["n_tokens"] == saved_chat["n_saved"]
    expect_follow_up_to_hit(server, saved_chat)


def test_only_what_follows_a_damaged_state_is_prefilled(start, folder, saved_chat):
    flip_bit(Path(shutil.copy(folder / "chat.bin", folder / "torn.bin")), -100)
    server = start()
    assert 0 < act(server, "restore", "torn.bin")["n_prefilled"] < 50
    expect_follow_up_to_hit(server, saved_chat)


def test_a_version_1_file_opens(server, folder):
    shutil.copy(Path(__file__).parent.parent / "prefix" / "version-1.slot", folder)
    assert act(server, "restore", "version-1.slot")["n_restored"] == 140
    assert complete(server, list(range(1, 150)), cache_salt="salt")[0] == 140


def test_a_refused_restore_changes_nothing(start, folder, saved_chat):
    flip_bit(Path(shutil.copy(folder / "chat.bin", folder / "flipped.bin")), 100)
    (folder / "foreign.bin").write_bytes(b"qsgg" + bytes(100))
    server = start("-c", 300)
    complete(server, PROMPT[:200])
    before = server.ok("/slots")
    for name, cause in [
        ("flipped.bin", "damaged"),
        ("foreign.bin", "Cairn did not save it"),
        ("absent.bin", "no slot file"),
        ("chat.bin", "raise -c"),
    ]:
        assert cause in refusal(server, "/slots/0?action=restore", {"filename": name})
    assert server.ok("/slots") == before
    assert complete(server, PROMPT[:200])[0] == 199


def test_erasing_forgets_the_conversation(server):
    complete(server, PROMPT, id_slot=1)
    slot = {"id": 1, "n_ctx": 2048, "speculative": True, "is_processing": False}
    assert server.ok("/slots")[1] == slot | {"n_tokens": 603}
    assert server.ok("/slots/1?action=erase", b"") == {"id_slot": 1, "n_erased": 603}
    assert act(server, "save", "empty.bin", slot=1)["n_saved"] == 0
    assert act(server, "restore", "empty.bin", slot=1)["n_restored"] == 0
    assert complete(server, PROMPT)[0] == 0


@pytest.mark.parametrize("action", ["save", "restore"])
def test_names_stay_inside_the_folder(server, folder, tmp_path, action):
    outside = tmp_path / "outside"
    outside.write_text("text")
    (folder / action).symlink_to(outside)
    for name in ["../x", str(outside), action, "", ".", "a\\b", "a\0b", "a\nb", "x" * 256, None]:
        path = f"/slots/0?action={action}"
        assert "Invalid filename" in refusal(server, path, {"filename": name})
    assert outside.read_text() == "text"


def test_wrong_slots_and_actions_are_refused(server):
    for slot in ["2", "-1", "0x", "9" * 30]:
        assert "Invalid slot ID" in refusal(server, f"/slots/{slot}?action=erase", {})
    assert "Invalid action" in refusal(server, "/slots/0?action=drop", {})
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert server.request("/slots/0", b"action=erase", form)[0] == 400
    assert server.request("/slots/0")[0] == 405
    assert server.request("/slots/0/1?action=erase", {})[0] == 404


def test_busy_slots_show_and_actions_wait_for_them(serve, folder, tmp_path):
    server = serve("-np", 1, "--slot-save-path", folder, env={"XDG_CACHE_HOME": tmp_path})
    body = {"prompt": [1], "n_predict": 4000, "ignore_eos": True, "stream": True}
    connection = server.send("/completion", body)
    response = connection.getresponse()
    response.readline()
    assert server.request("/slots?fail_on_no_slot=1")[0] == 503
    assert act(server, "save", "long.bin")["n_saved"] == 4000
    connection.close()


def test_the_routes_can_be_off(serve, cairn, tmp_path):
    server = serve("--no-slots")
    for path, body in [("/slots", None), ("/slots/0?action=erase", {})]:
        status, reply = server.request(path, body)
        assert (status, reply["error"]["type"]) == (501, "not_supported_error")
    result = cairn("serve", "--slot-save-path", tmp_path / "absent")
    assert result.returncode == 1
    assert "--slot-save-path: cannot open the folder" in result.stderr
