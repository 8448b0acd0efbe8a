import math
import re
import resource
import signal
import struct
import subprocess

import pytest
from conftest import BUILD, CAIRN, clean_environment
from seeded_text import write_text

LLAMA_PERPLEXITY = BUILD.parent / ".env/build/bin/llama-perplexity"
VOCABULARY = 383
ROW_BYTES = 8 + 2 * 384
FIRST_ROW = 20 + 4 * 3 * 128
SHAPE = ("-c", 128, "--chunks", 3)


def figure(output, label):
    return float(re.search(re.escape(label) + r" *[:=] *(-?[\d.]+)", output)[1])


@pytest.fixture(scope="module")
def text_file(tmp_path_factory):
    return write_text(tmp_path_factory.mktemp("text"))


@pytest.fixture(scope="module")
def model(generated_model):
    return generated_model("tiny-wide-heads", "F16")


@pytest.fixture(scope="module")
def ours(cairn, model):
    def run(*arguments):
        result = cairn("perplexity", "-m", model, "-t", 1, *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.fixture(scope="module")
def theirs(model):
    def run(*arguments):
        command = [LLAMA_PERPLEXITY, "-m", model, "-t", 1, *arguments]
        output = ""
        with subprocess.Popen(
            list(map(str, command)),
            env=clean_environment({"LD_PRELOAD": BUILD / "tests/oracle/liblinger.so"}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            for line in process.stdout:
                output += line
                if "Final estimate" in line or "Same top p:" in line:
                    process.stdin.close()
        assert process.returncode == 0, output
        return output

    return run


@pytest.fixture(scope="module")
def base(ours, text_file, tmp_path_factory):
    path = tmp_path_factory.mktemp("base") / "base.kld"
    ours("-f", text_file, *SHAPE, "--kl-divergence-base", path)
    return path


@pytest.fixture
def refusal(cairn, model):
    def run(*arguments):
        result = cairn("perplexity", "-m", model, "-t", 1, *arguments)
        assert (result.returncode, result.stdout) == (1, "")
        return result.stderr.splitlines()[-1]

    return run


def test_llama_cpp_reads_our_base_file(theirs, base):
    output = theirs("-c", 128, "--kl-divergence-base", base, "--kl-divergence")
    assert figure(output, "Mean PPL(Q)/PPL(base)") == pytest.approx(1, abs=0.005)
    assert abs(figure(output, "Mean    KLD")) < 1e-4


def test_we_read_llama_cpps_base_file(ours, theirs, base, text_file, tmp_path):
    path = tmp_path / "theirs.kld"
    expected = figure(theirs("-f", text_file, *SHAPE, "--save-all-logits", path), "PPL")
    assert path.read_bytes()[:FIRST_ROW] == base.read_bytes()[:FIRST_ROW]
    assert figure(ours("-f", text_file, *SHAPE), "PPL") == pytest.approx(expected, rel=0.005)
    output = ours("--kl-divergence-base", path, "--kl-divergence")
    assert figure(output, "Mean PPL(base)") == pytest.approx(expected, rel=0.005)
    assert abs(figure(output, "Mean    KLD")) < 1e-4


def test_every_statistic_agrees_with_llama_cpps(ours, theirs, base, tmp_path):
    # Against a base whose rows are in the wrong order, the engines' own rounding hardly counts.
    data = base.read_bytes()
    path = tmp_path / "shifted.kld"
    split = FIRST_ROW + ROW_BYTES
    path.write_bytes(data[:FIRST_ROW] + data[split:] + data[FIRST_ROW:split])

    def report(run):
        output = run("-c", 128, "--kl-divergence-base", path, "--kl-divergence")
        text = output[output.index("====== Perplexity") :]
        text = text[: text.index("\n", text.index("Same top p"))]
        number = r"(?<=[:±]) *(-?\d+\.\d+)"
        return re.sub(number, "#", text), [float(each) for each in re.findall(number, text)]

    (layout, numbers), (expected_layout, expected) = report(ours), report(theirs)
    assert layout == expected_layout
    assert numbers == pytest.approx(expected, rel=0.02, abs=0.011)


def test_a_row_holds_the_true_tokens_log_probability(ours, base, text_file):
    data = base.read_bytes()
    assert struct.unpack_from("<8s3i", data) == (b"_logits_", 128, VOCABULARY, 3)
    tokens = struct.unpack_from("<384i", data, 20)
    truths = [token for start in (0, 128, 256) for token in tokens[start + 65 : start + 128]]
    rows = struct.iter_unpack("<2f384H", data[FIRST_ROW:])
    losses = [-(row[0] * row[2 + truth] + row[1]) for row, truth in zip(rows, truths, strict=True)]
    expected = figure(ours("-f", text_file, *SHAPE), "PPL")
    assert math.exp(sum(losses) / len(losses)) == pytest.approx(expected, rel=1e-4)


def test_the_base_file_is_the_same_for_any_steps_and_threads(ours, base, text_file, tmp_path):
    ours("-f", text_file, *SHAPE, "--save-all-logits", tmp_path / "other", "-ub", 7, "-t", 2)
    assert (tmp_path / "other").read_bytes() == base.read_bytes()


def test_divergence_grows_as_the_cache_narrows(ours, base):
    compare = ("--kl-divergence-base", base, "--kl-divergence", "--chunks", 2)
    outputs = [ours(*compare, "-ctk", name, "-ctv", name) for name in ("f16", "q4_0", "q2_0")]
    exact, narrow, narrowest = (figure(output, "Mean    KLD") for output in outputs)
    assert abs(exact) < 2e-5 < narrow < narrowest / 4
    assert re.findall(r"^ +(\d) ", outputs[0], re.MULTILINE) == ["1", "2"]


def test_a_byte_order_mark_and_crlf_change_nothing(ours, text_file, tmp_path):
    path = tmp_path / "windows.txt"
    path.write_bytes(b"\xef\xbb\xbf" + text_file.read_bytes().replace(b"\n", b"\r\n"))
    assert ours("-f", path, *SHAPE) == ours("-f", text_file, *SHAPE)


def with_number(data, offset, number):
    return data[:offset] + struct.pack("<i", number) + data[offset + 4 :]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "is not a base file"),
        (lambda data: data[:12], "damaged header"),
        (lambda data: data[:-1], "is truncated"),
        (lambda data: data + b"\0", "longer than its 3 chunks"),
        (lambda data: with_number(data, 8, -5), "damaged header"),
        (lambda data: with_number(data, 12, 500), "a vocabulary of 500 tokens"),
        (lambda data: with_number(data, 16, 2**31 - 1), "is truncated"),
        (lambda data: with_number(data, 24, VOCABULARY), "token 383 is outside"),
        (lambda data: with_number(data, FIRST_ROW, -1), "in chunk 1 do not add up"),
        (lambda data: data[:-ROW_BYTES] + bytes(ROW_BYTES), "in chunk 3 do not add up"),
    ],
)
def test_a_bad_base_file_is_refused_by_name(refusal, base, tmp_path, damage, message):
    path = tmp_path / "bad.kld"
    path.write_bytes(damage(base.read_bytes()))
    line = refusal("--kl-divergence-base", path, "--kl-divergence")
    assert message in line and str(path) in line


def test_what_cannot_be_scored_is_refused(refusal, text_file):
    assert "name a file with -f" in refusal()
    assert "needs a base file" in refusal("--kl-divergence")
    assert "one chunk takes 9000" in refusal("-f", text_file, "-c", 9000)
    assert "no token to score" in refusal("-f", text_file, "-c", 2)


@pytest.mark.parametrize("command", ["perplexity", "tune", "bench"])
def test_weights_for_fewer_tokens_than_the_vocabulary_are_refused(
    cairn, model, text_file, tmp_path, command
):
    data = model.read_bytes()
    for name in (b"token_embd.weight", b"output.weight"):
        entry = struct.pack("<Q", len(name)) + name
        if entry in data:
            # The rank and the columns come before the rows.
            data = with_number(data, data.index(entry) + len(entry) + 12, VOCABULARY - 1)
    path = tmp_path / "short.gguf"
    path.write_bytes(data)
    flags = {"perplexity": ("-f", text_file), "tune": ("-o", tmp_path / "plan.json"), "bench": ()}
    result = cairn(command, "-m", path, "-t", 1, "-c", 512, *flags[command])
    assert result.returncode == 1
    assert "383 entries but its weights have 382" in result.stderr


def test_another_kind_of_file_is_never_replaced(refusal, text_file, tmp_path):
    before = text_file.read_bytes()
    notes = tmp_path / "notes.txt"
    notes.write_text("my notes")
    assert "is not a base file" in refusal("-f", text_file, "--save-all-logits", notes)
    assert "both name" in refusal("-f", text_file, "--save-all-logits", text_file)
    assert (notes.read_text(), text_file.read_bytes()) == ("my notes", before)


def test_a_disk_that_fills_leaves_the_old_base_file(model, text_file, tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    path = tmp_path / "base.kld"
    path.write_bytes(b"_logits_old")
    flags = ["-m", model, "-t", "1", "-f", text_file, "--save-all-logits", path]
    command = [CAIRN, "perplexity", *flags]
    result = subprocess.run(command, preexec_fn=limit_file_size, capture_output=True, text=True)
    assert result.returncode == 1
    assert "free some disk space" in result.stderr
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"_logits_old"
