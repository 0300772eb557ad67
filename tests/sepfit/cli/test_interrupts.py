"""Progress output and SIGINT handling of commands that run in a pseudoterminal."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.paths import ROOT

pty = pytest.importorskip("pty")


def interrupt_command(package, arguments, has_started):
    """Send SIGINT once `has_started(output)` is true. Return stderr output and the exit status."""
    master_fd, slave_fd = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-c", f"from {package}.cli.app import app; app()", *arguments],
        stderr=slave_fd,
        env=os.environ | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(slave_fd)
    output = b""
    while not has_started(output):
        output += os.read(master_fd, 65536)
    process.send_signal(signal.SIGINT)
    with suppress(OSError):  # Reading raises EIO after the child closes the pseudoterminal.
        while os.read(master_fd, 65536):
            pass
    os.close(master_fd)
    return output, process.wait(60)


def test_study_shows_progress_and_sigint_leaves_no_partial_files(tmp_path):
    output, exit_status = interrupt_command(
        "sepreplay",
        ["study", "--out", tmp_path],
        lambda output: b"Runs" in output and list(tmp_path.glob("trials/*.csv")),
    )
    assert b"figure3" in output
    assert exit_status == 130
    for path in (tmp_path / "trials").iterdir():
        assert path.read_text().splitlines()[-1].startswith("10000,")


def test_sigint_during_cross_fitting_exits_without_output_file(tmp_path):
    sample_path = ROOT / "data" / "phone_sales.csv"
    _, exit_status = interrupt_command(
        "sepfit",
        ["fit", sample_path, "--out", tmp_path / "model"],
        lambda output: output.count(b"Folds") > 5,
    )
    assert exit_status == 130
    assert not list(tmp_path.iterdir())
