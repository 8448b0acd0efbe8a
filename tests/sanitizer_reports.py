"""Runs the black-box tests against a sanitizer's build when CAIRN_SANITIZER is asan or tsan."""

import os
from pathlib import Path

import pytest

SANITIZER = os.environ.get("CAIRN_SANITIZER", "")
TOO_SLOW = {"trained_model", "lavapipe"}


@pytest.fixture(scope="session")
def report_folder(tmp_path_factory):
    """Where programs leave reports, which a test that expects a failure would otherwise miss."""
    folder = tmp_path_factory.mktemp("sanitizer")
    with pytest.MonkeyPatch.context() as patch:
        for options in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
            patch.setenv(options, f"log_path={folder}/report", prepend=":")
        suppressions = Path(__file__).with_name("tsan.supp")
        patch.setenv("TSAN_OPTIONS", f"suppressions='{suppressions}'", prepend=":")
        yield folder


def fail_on_reports(folder):
    reports = []
    for path in sorted(folder.iterdir()):
        reports.append(path.read_text(errors="replace"))
        path.unlink()
    if reports:
        pytest.fail("\n".join(reports), pytrace=False)


@pytest.fixture(scope="module", autouse=bool(SANITIZER))
def no_report_from_the_module(report_folder):
    yield
    fail_on_reports(report_folder)


def pytest_collection_modifyitems(config, items):
    def is_left_out(item):
        return item.get_closest_marker("unsanitized") or TOO_SLOW & set(item.fixturenames)

    if SANITIZER:
        config.hook.pytest_deselected(items=list(filter(is_left_out, items)))
        items[:] = [item for item in items if not is_left_out(item)]
