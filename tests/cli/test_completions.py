"""The completion scripts, tried by pressing Tab in the real shells."""

import json
import os
import pty
import select
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TOOLS = Path(sys.prefix) / "bin"
# Ctrl-T prints the line as Tab left it.
SETUP = {
    "bash": """source ./script; show() { echo "<<$READLINE_LINE>>"; READLINE_LINE=; }
        bind -x '"\\C-t": show'""",
    "zsh": """autoload compinit; compinit -u -D; LOAD
        show() { print -r "<<$BUFFER>>"; BUFFER= }; zle -N show; bindkey -e '^T' show""",
}
LINES = {
    "cairn perp": "cairn perplexity",
    "cairn mod": "cairn models",
    "cairn models l": "cairn models list",
    "cairn models list --o": "cairn models list --output",
    "cairn completions z": "cairn completions zsh",
    "cairn serve --record-t": "cairn serve --record-trace",
    "cairn serve -c 8 --cache-di": "cairn serve -c 8 --cache-di",  # It starts two flags.
    "cairn chat --record-t": "cairn chat --record-t",
    "cairn serve --mmpr": "cairn serve --mmpr",
    "cairn serve -m wei": "cairn serve -m weights.gguf",
    "cairn serve --model=wei": "cairn serve --model=weights.gguf",
    "cairn serve --port wei": "cairn serve --port wei",
    "cairn replay wei": "cairn replay weights.gguf",
}


def write_script(cairn, folder, shell, name="script"):
    (folder / "weights.gguf").touch()
    (folder / name).write_text(cairn("completions", shell).stdout)


def after_tab(command, setup, folder):
    """Each of LINES, once an interactive shell has completed it."""
    (folder / "setup").write_text(f"{setup}\nPS1='ready''> '\n")
    screen, terminal = pty.openpty()
    env = {"HOME": folder, "TERM": "xterm", "PATH": os.defpath}
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    shell = subprocess.Popen(command, cwd=folder, env=env, start_new_session=True, **streams)

    def press(keys, end):
        os.write(screen, keys.encode())
        shown = ""
        while end not in shown:
            assert select.select([screen], [], [], 60)[0], shown
            shown += os.read(screen, 65536).decode()
        return shown.partition(end)[0]

    try:
        press("source ./setup\n", "ready> ")
        return {
            line: press(f"{line}\t\x14", ">>").partition("<<")[2].rstrip(" =") for line in LINES
        }
    finally:
        shell.kill()
        shell.wait()
        os.close(screen)
        os.close(terminal)


def test_bash_completes_commands_flags_and_paths(cairn, tmp_path):
    write_script(cairn, tmp_path, "bash")
    assert after_tab([shutil.which("bash"), "--norc", "-i"], SETUP["bash"], tmp_path) == LINES


@pytest.mark.parametrize("load", ["source ./_cairn", "fpath+=$PWD; compinit -u -D"])
def test_zsh_does_when_sourced_and_when_installed(cairn, tmp_path, load):
    write_script(cairn, tmp_path, "zsh", "_cairn")
    setup = SETUP["zsh"].replace("LOAD", load)
    assert after_tab([TOOLS / "zsh", "-f", "-i"], setup, tmp_path) == LINES


def offers_of_fish(folder, line):
    script = "source ./script; function cairn; end; complete -C $argv[1]"
    command = [TOOLS / "fish", "--no-config", "-c", script, line]
    result = subprocess.run(
        command, cwd=folder, env={"HOME": folder}, capture_output=True, text=True, check=True
    )
    assert not result.stderr
    return dict(offer.partition("\t")[::2] for offer in result.stdout.splitlines())


def test_fish_does_and_explains_every_flag(cairn, tmp_path):
    write_script(cairn, tmp_path, "fish")
    for line, completed in LINES.items():
        if line != completed:
            assert completed.split()[-1] in offers_of_fish(tmp_path, line), line
    assert not offers_of_fish(tmp_path, "cairn serve --port wei")
    assert not offers_of_fish(tmp_path, "cairn chat --record-t")
    commands = json.loads(cairn("completions", "json").stdout)
    serve = next(command for command in commands if command["name"] == "serve")
    listed = {name: f["help"] for f in serve["flags"] for name in f["names"] if f["help"]}
    assert offers_of_fish(tmp_path, "cairn serve -").items() >= listed.items()


def test_another_shell_is_refused(cairn):
    result = cairn("completions", "tcsh")
    assert (result.returncode, result.stdout) == (1, "")
    assert "expected bash, zsh, fish or json" in result.stderr
