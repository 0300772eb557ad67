"""Caching of Numba-compiled code when the installation directory is not writable."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sepreplay

PROGRAM = """
import numpy as np
from sepreplay.policies.adaptive.variance_model import make_constant_variance, predict_variances
variances = predict_variances(make_constant_variance(), np.ones(1), np.ones(1))
print(variances, len(predict_variances.stats.cache_hits))
"""


@pytest.fixture
def read_only_installation(tmp_path):
    """A copy of sepreplay where each `__pycache__` is a file, so even root cannot cache there."""
    source, ignore_caches = Path(sepreplay.__file__).parent, shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(source, tmp_path / "site" / "sepreplay", ignore=ignore_caches)
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    return package.parent


def run_program(installation_directory, home_directory):
    inherited_environment = {
        name: value for name, value in os.environ.items() if "CACHE" not in name
    }
    command, environment = (
        [sys.executable, "-c", PROGRAM],
        inherited_environment | {"HOME": str(home_directory)},
    )
    return subprocess.check_output(
        command, cwd=installation_directory, env=environment, text=True
    ).strip()


def test_read_only_installation_caches_in_home_directory(read_only_installation, tmp_path):
    assert run_program(read_only_installation, tmp_path / "home") == "[1.] 0"
    assert run_program(read_only_installation, tmp_path / "home") == "[1.] 1"
    assert list((tmp_path / "home").rglob("*.nbi"))


def test_program_runs_without_writable_cache_directory(read_only_installation, tmp_path):
    (tmp_path / "home").touch()
    assert run_program(read_only_installation, tmp_path / "home") == "[1.] 0"
