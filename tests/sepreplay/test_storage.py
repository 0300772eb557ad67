"""Policy files: version 1 compatibility, invalid files and atomic saves."""

import json
from dataclasses import replace

import numpy as np
import pytest

import sepreplay
from sepfit import InputError
from sepreplay import Guarded, load_policy, make_policy, storage
from tests.paths import FIXTURE_DIRECTORY

POLICY_DIRECTORY = FIXTURE_DIRECTORY / "policies"
EXPECTED_PRICES = json.loads((POLICY_DIRECTORY / "expected_prices.json").read_text())


@pytest.fixture
def policy_path(tmp_path):
    make_policy("asmlpe", price_range=(1, 2), n_features=1, horizon=9).save(tmp_path / "policy")
    return tmp_path / "policy"


@pytest.mark.parametrize("policy_name", [*sepreplay.POLICY_NAMES, "guarded"])
def test_version_1_policy_reproduces_released_prices(policy_name):
    policy, expected_prices = (
        load_policy(POLICY_DIRECTORY / f"{policy_name}.policy"),
        EXPECTED_PRICES[policy_name],
    )
    [decision] = policy.awaiting
    for _ in range(3):
        policy.learn(decision, 4.5 - decision.price)
        decision = policy.decide(np.full((50, 1), 0.5))
    np.testing.assert_allclose(decision.price[:10], expected_prices, rtol=1e-9)


@pytest.mark.parametrize(
    "corrupt_bytes", [lambda content: content[: len(content) // 2], lambda content: b"a,b\n1,2\n"]
)
def test_load_policy_rejects_corrupt_file(policy_path, corrupt_bytes):
    policy_path.write_bytes(corrupt_bytes(policy_path.read_bytes()))
    with pytest.raises(InputError, match="not a policy file"):
        load_policy(policy_path)


def test_load_policy_rejects_newer_format(policy_path, monkeypatch):
    monkeypatch.setattr(storage, "FORMAT", replace(storage.FORMAT, migrations=[]))
    with pytest.raises(InputError, match="newer sepfit"):
        load_policy(policy_path)


def test_failed_save_leaves_existing_file_unchanged(policy_path):
    original_bytes = policy_path.read_bytes()
    with pytest.raises(InputError, match="cannot be stored"):
        Guarded(object(), price_range=(1, 2)).save(policy_path)
    assert policy_path.read_bytes() == original_bytes
    assert list(policy_path.parent.iterdir()) == [policy_path]
