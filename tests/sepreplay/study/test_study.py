"""Output files and resumption of `run_study` and the `study` command."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from sepfit.core.progress import use_progress_callback
from sepreplay import run_study
from sepreplay.cli.app import app


def test_quick_study_writes_every_figure_and_table(tmp_path):
    result = CliRunner().invoke(app, ["study", "--quick", "--out", str(tmp_path)])
    assert result.exit_code == 0, result.stderr
    figure_file_names = {
        f"figure{figure_number}.{extension}"
        for figure_number in range(3, 12)
        for extension in ("csv", "png")
    }
    assert {path.name for path in tmp_path.iterdir()} == {
        *figure_file_names,
        "rates.csv",
        "growth.csv",
        "trials",
    }

    scaled_regret_table = pd.read_csv(tmp_path / "figure7.csv")
    np.testing.assert_allclose(
        scaled_regret_table["scaled_regret"],
        scaled_regret_table["regret"] / scaled_regret_table["step"] ** (7 / 12),
    )
    growth_table = pd.read_csv(tmp_path / "growth.csv")
    assert np.corrcoef(growth_table["slope"], growth_table["theory"])[0, 1] > 0.9


def test_interrupted_study_resumes_from_cached_trials(tmp_path):
    def interrupt_after_three_trials(steps, description, total):
        for index, step in enumerate(steps):
            if (description, index) == ("figure8", 3):
                raise KeyboardInterrupt
            yield step

    options = {"names": ["figure8"], "quick": True}
    with pytest.raises(KeyboardInterrupt), use_progress_callback(interrupt_after_three_trials):
        run_study(tmp_path / "a", **options)
    cached_trial_mtimes = {
        path: path.stat().st_mtime_ns for path in (tmp_path / "a/trials").iterdir()
    }
    resumed_path, uninterrupted_path = (
        run_study(tmp_path / directory_name, **options)[0] for directory_name in "ab"
    )
    assert len(cached_trial_mtimes) == 3
    assert cached_trial_mtimes == {path: path.stat().st_mtime_ns for path in cached_trial_mtimes}
    assert resumed_path.read_text() == uninterrupted_path.read_text()
    assert (
        run_study(tmp_path / "a", runs=3, **options)[0].read_text()
        != uninterrupted_path.read_text()
    )
