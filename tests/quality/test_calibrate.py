"""`cairn calibrate` on generated logits, held to the same figures computed with SciPy."""

import json
import xml.etree.ElementTree as ElementTree
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize, special, stats

SETUP = {"model": {"gguf": {"file": "m.gguf"}}, "prompt_version": "v1", "stabilize_order": 2}
SVG = "{http://www.w3.org/2000/svg}"


def generate(count, temperature, seed=0, group_size=1, families=("left", "right", "right")):
    """Rows of 2 to 5 options, labelled by draws from softmax(logits / temperature)."""
    random = np.random.default_rng(seed)
    gold, predictions = [], []
    for row in range(count):
        # A group's rows are copies, so resampling rows instead gives narrower intervals.
        if row % group_size == 0:
            logits = 20 + random.normal(0, 2 * temperature, random.integers(2, 6))
            label = random.choice(len(logits), p=special.softmax(logits / temperature))
        ids = list("abcde"[: len(logits)])
        gold.append(
            {
                "id": f"row{row}",
                "options": [{"id": name, "description": name} for name in ids],
                "label": int(label),
                "family": families[row // group_size % len(families)],
                "group_id": f"group{row // group_size}",
            }
        )
        order = random.permutation(len(ids))
        predictions.append(
            {
                "id": f"row{row}",
                "option_ids": [ids[at] for at in order],
                "option_logits": logits[order].tolist(),
            }
            | SETUP
        )
    return gold, predictions


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def read_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def calibrate(cairn, tmp_path):
    """Runs the command on rows, or on a file's bytes, and reads its report."""

    def run(gold, predictions, *flags):
        for name, rows in (("gold", gold), ("predictions", predictions)):
            (tmp_path / name).write_bytes(rows if isinstance(rows, bytes) else lines(rows).encode())
        report = tmp_path / "report.json"
        report.unlink(missing_ok=True)
        files = ["--gold", tmp_path / "gold", "--predictions", tmp_path / "predictions"]
        result = cairn("calibrate", *files, "--report", report, *flags)
        result.report = json.loads(report.read_text()) if report.exists() else None
        return result

    return run


def as_arrays(gold, predictions):
    """Absent options get a logit of minus infinity."""
    logits = np.full((len(gold), 5), -np.inf)
    for row, prediction in enumerate(predictions):
        for name, logit in zip(prediction["option_ids"], prediction["option_logits"], strict=True):
            logits[row, "abcde".index(name)] = logit
    columns = {key: np.array([row[key] for row in gold]) for key in ("label", "family", "group_id")}
    return SimpleNamespace(logits=logits, **columns)


def best_temperature(data, rows):
    def nll(temperature):
        scaled = special.log_softmax(data.logits[rows] / temperature, axis=1)
        return -np.take_along_axis(scaled, data.label[rows, None], axis=1).mean()

    return optimize.minimize_scalar(nll, bounds=(0.05, 20), options={"xatol": 1e-9}).x


def figures(data, temperatures, rows):
    label, family = data.label[rows], data.family[rows]
    probabilities = special.softmax(data.logits[rows] / temperatures[rows, None], axis=1)
    truth = np.eye(5)[label]
    right = probabilities.argmax(axis=1) == label
    confidence = probabilities.max(axis=1)
    gaps = np.histogram(confidence, 10, (0, 1), weights=right - confidence)[0]

    def balanced(hits):
        return np.mean(
            [
                np.mean([hits[inside & (label == one)].mean() for one in np.unique(label[inside])])
                for inside in (family == name for name in np.unique(family))
            ]
        )

    return {
        "accuracy": right.mean(),
        "balanced_accuracy": balanced(right),
        "chance": balanced(1 / np.isfinite(data.logits[rows]).sum(axis=1)),
        "nll": -special.xlogy(truth, probabilities).sum(axis=1).mean(),
        "brier": ((probabilities - truth) ** 2).sum(axis=1).mean(),
        "ece": np.abs(gaps).sum() / len(label),
    }


def stages(data, report):
    """Each row's temperature before and after, by the report's suffix for that stage."""
    fold = np.array([report["cv"]["fold_groups"][group] for group in data.group_id])
    held_out = np.array([best_temperature(data, fold != one) for one in range(5)])
    assert report["cv"]["fold_temperatures"] == pytest.approx(held_out, rel=1e-6)
    return {"_uncalibrated": np.ones(len(fold)), "_calibrated_out_of_fold": held_out[fold]}


def test_every_figure_agrees_with_scipy(calibrate):
    gold, predictions = generate(400, 2.5, group_size=2)
    result = calibrate(gold, predictions[::-1])
    report, data, every = result.report, as_arrays(gold, predictions), np.arange(400)
    assert result.stderr == ""
    assert (report["rows"], report["groups"]) == (400, 200)
    assert np.bincount(list(report["cv"]["fold_groups"].values())).tolist() == [40] * 5
    assert report["shipped_temperature"] == pytest.approx(best_temperature(data, every), rel=1e-6)
    for suffix, temperatures in stages(data, report).items():
        expected = figures(data, temperatures, every)
        assert report["accuracy_unchanged"] == pytest.approx(expected["accuracy"])
        assert report["balanced_accuracy_by_chance"] == pytest.approx(expected.pop("chance"))
        for name, value in expected.items():
            assert report.get(name + suffix, report.get(name))["value"] == pytest.approx(
                value, 1e-5
            )
            assert f"{value:.3f} (" in result.stdout
        assert list(report["per_family" + suffix]) == ["left", "right"]
        for family, reported in report["per_family" + suffix].items():
            inside = data.family == family
            expected = figures(data, temperatures, inside) | {"n": inside.sum()}
            assert reported == pytest.approx({name: expected[name] for name in reported}, 1e-5)

        scaled = special.softmax(data.logits / temperatures[:, None], axis=1)
        top, right = scaled.max(axis=1), scaled.argmax(axis=1) == data.label
        bins = report["reliability_bins" + suffix]
        columns = (
            ("n", "count", top),
            ("mean_confidence", "mean", top),
            ("accuracy", "mean", right),
        )
        for name, statistic, values in columns:
            binned = stats.binned_statistic(top, values * 1.0, statistic, 10, (0, 1)).statistic
            filled = np.histogram(top, 10, (0, 1))[0] > 0
            assert [one[name] for one in bins] == pytest.approx(binned[filled], 1e-5)


def test_intervals_agree_with_scipys_bootstrap_of_groups(calibrate):
    gold, predictions = generate(600, 2.5, group_size=4)
    report, data = calibrate(gold, predictions).report, as_arrays(gold, predictions)
    names = ["accuracy", "balanced_accuracy", "nll", "brier", "ece"]
    for suffix, temperatures in stages(data, report).items():

        def statistic(groups, temperatures=temperatures):
            values = figures(data, temperatures, (4 * groups[:, None] + np.arange(4)).ravel())
            return np.array([values[name] for name in names])

        interval = stats.bootstrap(
            (np.arange(150),), statistic, n_resamples=1000, method="percentile", rng=0
        ).confidence_interval
        for name, low, high in zip(names, interval.low, interval.high, strict=True):
            reported = report.get(name + suffix, report.get(name))["ci95"]
            # Two runs of 1,000 resamples differ by about 3% of the width.
            assert reported == pytest.approx([low, high], abs=0.1 * (high - low)), name


@pytest.mark.parametrize("temperature", [0.4, 1, 3])
def test_a_known_temperature_is_recovered(calibrate, tmp_path, temperature):
    report = calibrate(*generate(4000, temperature), "-o", tmp_path / "c.json").report
    assert json.loads((tmp_path / "c.json").read_text()) == {
        "format": "cairn-calibration",
        "version": 1,
        "temperature": pytest.approx(temperature, rel=0.06),
        "fitted_on": {
            "rows": 4000,
            "model": "m.gguf",
            "prompt_version": "v1",
            "stabilize_order": 2,
        },
    }
    assert report["improvement_ci_separated"] == (temperature != 1)


def test_only_the_seed_changes_folds_and_intervals(calibrate):
    gold, predictions = generate(60, 2)
    first = calibrate(gold, predictions)
    assert calibrate(gold[::-1], predictions).stdout == first.stdout
    other = calibrate(gold, predictions, "--seed", 2).report
    assert other["cv"]["fold_groups"] != first.report["cv"]["fold_groups"]
    assert other["nll_uncalibrated"]["ci95"] != first.report["nll_uncalibrated"]["ci95"]


def test_calibrated_results_are_not_scaled_twice(calibrate, tmp_path):
    gold, predictions = generate(30, 3)
    once, twice = tmp_path / "once", tmp_path / "twice"
    fitted = calibrate(gold[:20], predictions, "--calibrated-out", once).report
    temperature = fitted["shipped_temperature"]
    for row, before in zip(read_rows(once), predictions, strict=True):
        expected = special.softmax(np.array(before["option_logits"]) / temperature)
        assert row == before | {
            "probabilities": pytest.approx(expected),
            "probability_status": "temperature-scaled softmax over the options",
            "calibration": {"method": "temperature_scaling", "temperature": temperature},
        }
    assert calibrate(gold[:20], read_rows(once), "--calibrated-out", twice).report == fitted
    assert twice.read_text() == once.read_text()


def test_a_given_temperature_is_tried_and_applied(calibrate, cairn, tmp_path):
    gold, predictions = generate(30, 3)
    report = calibrate(gold, predictions, "--temperature", 2).report
    expected = figures(as_arrays(gold, predictions), np.full(30, 2), np.arange(30))
    assert report["nll_calibrated_out_of_fold"]["value"] == pytest.approx(expected["nll"])
    new, out = tmp_path / "new", tmp_path / "out"
    new.write_text(lines([{"id": 7, "option_ids": ["x", "y"], "option_logits": [0, 2]}]))
    cairn("calibrate", "--temperature", 2, "--predictions", new, "--calibrated-out", out)
    assert read_rows(out)[0]["probabilities"] == pytest.approx(special.softmax([0, 1]))


def test_a_fit_is_applied_to_other_results_with_a_warning_of_another_setup(calibrate, tmp_path):
    new, out = tmp_path / "new", tmp_path / "out"
    new.write_text(lines(row | {"prompt_version": "v2"} for row in generate(3, 1)[1]))
    result = calibrate(*generate(30, 3), "--apply-to", new, "--calibrated-out", out)
    assert 'fitted with the prompt "v1", not "v2"' in result.stderr
    used = [row["calibration"]["temperature"] for row in read_rows(out)]
    assert used == [result.report["shipped_temperature"]] * 3


@pytest.mark.parametrize(
    ("logits", "temperature", "warnings"),
    [
        ([50, 0], 0.05, ["too few", "lower bound"]),
        ([0, 5000], 20, ["too few", "upper bound", "not clearly above the 0.500"]),
        ([1, 1], 1, ["too few"]),
    ],
)
def test_doubtful_fits_draw_warnings(calibrate, logits, temperature, warnings):
    gold = [{"id": row, "label": "yes"} for row in range(3)]
    row = {"option_ids": ["yes", "no"], "option_logits": logits}
    result = calibrate(gold, [row | {"id": at} for at in range(3)])
    assert result.report["shipped_temperature"] == temperature
    assert result.report["nll_uncalibrated"]["value"] == pytest.approx(
        -special.log_softmax(logits)[0]
    )
    for line, warning in zip(result.stderr.splitlines(), warnings, strict=True):
        assert warning in line


def test_rows_left_out_are_named(calibrate):
    gold, predictions = generate(12, 2)
    del gold[1]["label"]
    gold[2]["target_distribution"] = [0.5, 0.5]
    result = calibrate(gold[:-1], predictions[:4] + predictions[6:])
    assert result.report["rows"] == 7
    assert "gold: leaving out 1 row without a 'label' (line 2)" in result.stderr
    assert "gold: leaving out 1 row with a 'target_distribution' (line 3)" in result.stderr
    assert "gold: leaving out 2 rows whose 'id' has no prediction (lines 5, 6)" in result.stderr
    assert "predictions: leaving out 1 row whose 'id' has no gold row (line 10)" in result.stderr


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("gold", {"id": None}, "'id' is missing"),
        ("gold", {"id": "row0"}, "'id' \"row0\" is also on line 2"),
        ("gold", {"label": 5}, "'label' must be an option's id, or its index"),
        ("gold", {"label": -1}, "'label' must be"),
        ("gold", {"label": 0.5}, "'label' must be"),
        ("gold", {"label": True}, "'label' must be"),
        ("gold", {"label": "z"}, "'label' must be one of"),
        ("gold", {"options": None}, "'label' must be an option's id in a row without 'options'"),
        ("gold", {"options": [{"id": "a"}, {}]}, "'options[1].id' is missing"),
        ("gold", {"options": ["a", "z"], "label": 0}, '\'options\' has the ids ["a", "z"], but'),
        ("gold", {"family": []}, "'family' must be a string"),
        ("predictions", {"id": "row0"}, "'id' \"row0\" is also on line 2"),
        ("predictions", {"option_ids": ["a", "a"]}, "'option_ids' has the id \"a\" twice"),
        ("predictions", {"option_logits": None}, "'option_logits' is missing"),
        ("predictions", {"option_logits": [1]}, "'option_logits' must be a list of"),
        ("predictions", {"option_ids": ["a"], "option_logits": ["1"]}, "'option_logits[0]' must"),
        ("predictions", {"option_ids": ["a"], "option_logits": [1e300]}, "'option_logits[0]' must"),
        ("predictions", {"option_logits": [float("nan")]}, "the row is not valid JSON"),
        ("predictions", {"model": {"gguf": {"file": "n.gguf"}}}, "'model' differs from line 2's"),
        ("predictions", {"stabilize_order": 1}, "'stabilize_order' differs"),
        ("predictions", {"version": 2}, "it has version 2, and this Cairn reads version 1"),
        ("predictions", {"version": 2.0, "option_ids": None}, "it has version 2.0, and"),
    ],
)
def test_a_bad_row_is_named_by_line_and_field(calibrate, file, change, message):
    rows = dict(zip(("gold", "predictions"), generate(4, 2), strict=True))
    rows[file][2] |= change
    result = calibrate(*(b"\n" + lines(one).encode() for one in rows.values()))
    assert (result.returncode, result.report) == (1, None)
    assert f"{file}, line 4: {message}" in result.stderr


@pytest.mark.parametrize("version", [1, "2024-rc2"])
def test_only_the_number_of_a_later_result_counts_as_a_version(calibrate, version):
    gold, predictions = generate(4, 2)
    result = calibrate(
        [row | {"version": 7} for row in gold], [row | {"version": version} for row in predictions]
    )
    assert result.returncode == 0, result.stderr


def test_rows_that_allow_no_fit_are_refused(calibrate):
    gold, predictions = generate(4, 2, group_size=4)
    assert 'all in the group "group0"' in calibrate(gold, predictions).stderr
    assert "has both a 'label' and an 'id'" in calibrate(gold[:2], predictions[2:]).stderr
    assert "gold has no rows" in calibrate(b"\r\n", predictions).stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_other_tools_read_like_clean_ones(calibrate, encoding):
    gold, predictions = generate(20, 2, families=("größe", "色"))
    clean = calibrate(gold, predictions).report
    assert list(clean["per_family_uncalibrated"]) == ["größe", "色"]
    gold[2]["family"], gold[4]["family"] = " GRÖSSE. ", "gro\u0308ße"
    predictions[1]["stabilize_order"] = 2.0
    for row in gold[::2]:
        row["label"] = float(row["label"])
    for row in gold[1::2]:
        row["label"] = row.pop("options")[row["label"]]["id"].upper()
    gold = [{name.title(): value for name, value in row.items()} for row in gold]
    predictions[0] = {"ID": "a field of the user's own"} | predictions[0]
    saved = [
        lines(rows).replace("\n", "\r\n \r\n").encode(encoding) for rows in (gold, predictions)
    ]
    assert calibrate(*saved).report == clean


@pytest.mark.parametrize("flag", ["-o", "--chart", "--calibrated-out"])
def test_no_file_is_overwritten_unasked(calibrate, tmp_path, flag):
    rows, mine = generate(6, 2), tmp_path / "mine"
    mine.write_text("mine")
    result = calibrate(*rows, flag, mine)
    assert "add --overwrite" in result.stderr
    assert (result.report, mine.read_text()) == (None, "mine")
    assert "--gold and" in calibrate(*rows, flag, f"{tmp_path}/./gold", "--overwrite").stderr
    assert "both name" in calibrate(*rows, flag, tmp_path / "report.json").stderr
    assert calibrate(*rows, flag, mine, "--overwrite").returncode == 0
    assert mine.read_text() != "mine"


def test_the_chart_draws_every_bin_and_keeps_names_as_text(calibrate, tmp_path):
    gold, predictions = generate(200, 3, families=("\x1b[2J",))
    named = [row | {"model": {"gguf": {"file": "<script>&\x01\uffff"}}} for row in predictions]
    result = calibrate(gold, named, "--chart", tmp_path / "chart.svg")
    assert "\x1b" not in result.stdout
    chart = ElementTree.parse(tmp_path / "chart.svg")
    assert chart.find(SVG + "title").text == "<script>& \ufffd on gold"
    panels = (("before", 80, "_uncalibrated"), ("after", 435, "_calibrated_out_of_fold"))
    for style, left, suffix in panels:
        dots = chart.findall(f"{SVG}circle[@class='{style}']")
        for dot, one in zip(dots, result.report["reliability_bins" + suffix], strict=True):
            place = ((float(dot.get("cx")) - left) / 300, (390 - float(dot.get("cy"))) / 300)
            assert place == pytest.approx((one["mean_confidence"], one["accuracy"]), abs=1e-3)


def test_decide_loads_a_calibration_fitted_on_its_results(cairn, generated_model, tmp_path):
    gold = [row | {"state": row["id"], "question": "Which?"} for row in generate(6, 1)[0]]
    rows, fit = tmp_path / "rows", tmp_path / "c.json"
    raw, scaled, again = (tmp_path / name for name in ("raw", "scaled", "again"))
    rows.write_text(lines(gold))
    decide = ["decide", "-m", generated_model(), "-t", 1, "-i", rows, "-o"]
    cairn(*decide, raw, "--stabilize-order", 3)
    cairn("calibrate", "--gold", rows, "--predictions", raw, "-o", fit, "--calibrated-out", scaled)
    assert read_rows(raw)[0]["probabilities"] != read_rows(scaled)[0]["probabilities"]

    result = cairn(*decide, again, "--stabilize-order", 3, "--calibration", fit)
    assert "was fitted with" not in result.stderr
    for ours, theirs in zip(read_rows(scaled), read_rows(again), strict=True):
        assert ours["probabilities"] == pytest.approx(theirs["probabilities"])
        assert ours["option_logits"] == theirs["option_logits"]
    other = cairn(*decide, tmp_path / "other", "--calibration", fit)
    assert "was fitted with --stabilize-order 3, not 1" in other.stderr
