"""Backward compatibility of released file formats, before and after a save in the current one."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sepfit
import sepreplay
from tests.paths import FIXTURE_DIRECTORY

FORMAT_1_DIRECTORY = FIXTURE_DIRECTORY / "format_1"


def resave_model(source_path, target_path):
    sepfit.load(source_path).save(target_path, recipe=sepfit.load_recipe(source_path))


RESAVE_BY_FILE_KIND = {
    "model": resave_model,
    "policy": lambda source_path, target_path: sepreplay.load_policy(source_path).save(target_path),
    "shop": lambda source_path, target_path: sepreplay.Shop.load(source_path).save(target_path),
}


@pytest.mark.parametrize(
    ("file_kind", "fixture_name", "glob_pattern"),
    [
        ("model", "model", "*.sepfit"),
        ("policy", "policy", "*.policy"),
        ("shop", "adaptive_shop", "adaptive.shop"),
        ("shop", "asmlpe_shop", "asmlpe.shop"),
    ],
)
def test_new_process_reproduces_released_results(tmp_path, file_kind, fixture_name, glob_pattern):
    # Load guarded.policy first, so that loading another file cannot have imported its class.
    paths = sorted(FORMAT_1_DIRECTORY.glob(glob_pattern), key=lambda path: path.stem != "guarded")
    copy_paths = [tmp_path / f"{path.stem} copy{path.suffix}" for path in paths]
    for path, copy_path in zip(paths, copy_paths, strict=True):
        RESAVE_BY_FILE_KIND[file_kind](path, copy_path)
    script_path, sales_path = (
        Path(__file__).with_name("resume.py"),
        FORMAT_1_DIRECTORY / f"{fixture_name}_sales.csv.gz",
    )
    command = [sys.executable, script_path, file_kind, sales_path, *paths, *copy_paths]
    results = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    expected_results = json.loads(
        (FORMAT_1_DIRECTORY / f"expected_{fixture_name}.json").read_text()
    )
    assert expected_results.keys() == {path.stem for path in paths}
    for stem, expected_by_key in expected_results.items():
        np.testing.assert_equal(results[f"{stem} copy"], results[stem])
        assert results[stem].keys() == expected_by_key.keys()
        for key, expected_values in expected_by_key.items():
            # rtol=1e-9 allows for floating-point differences between CPUs.
            np.testing.assert_allclose(
                results[stem][key], expected_values, 1e-9, err_msg=f"{stem}: {key}"
            )


def test_fixtures_cover_every_policy_and_model_feature():
    assert {path.stem for path in FORMAT_1_DIRECTORY.glob("*.policy")} > set(sepreplay.POLICY_NAMES)
    model = sepfit.load(FORMAT_1_DIRECTORY / "instrumented.sepfit")
    assert (model.link_, model.promotion) == ("log", ["display"])
    assert min(model.dip_, model.substitution_.diversion, model.instrument_strength_) > 0.1
