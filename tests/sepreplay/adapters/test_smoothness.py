"""Selection of the context and price smoothness by `choose_smoothness`."""

import numpy as np
import pytest

from sepfit import InputError
from sepreplay import choose_smoothness, make_policy


def generate_history(context_effect, price_effect, feature_count=2, row_count=3000):
    rng = np.random.default_rng(0)
    contexts, price = rng.random((row_count, feature_count)), rng.uniform(1, 2, row_count)
    return (
        contexts,
        price,
        context_effect(contexts) + price_effect(price) + rng.normal(0, 0.02, row_count),
    )


@pytest.mark.parametrize("criterion", ["aic", "bic", "forward"])
def test_choose_smoothness_selects_at_least_3_for_quadratic_effects(criterion):
    history = generate_history(
        lambda contexts: 9 * contexts[:, 0] ** 2 + 9 * contexts[:, 0] * contexts[:, 1],
        lambda price: -30 * price**2,
    )
    selection = choose_smoothness(*history, criterion=criterion)
    assert min(selection.context, selection.price) >= 3


def test_forward_selection_stops_at_true_degree():
    selection = choose_smoothness(
        *generate_history(lambda contexts: contexts[:, 0], lambda price: -9 * price**2),
        criterion="forward",
    )
    assert (selection.context, selection.price) == (2, 3)


def test_choose_smoothness_selects_1_for_piecewise_constant_effect():
    # With 3,000 rows and one feature, smoothness 1 uses 15 bins, which align with the 15 steps.
    history = generate_history(
        lambda contexts: np.floor(15 * contexts[:, 0]) % 2, lambda price: -price, feature_count=1
    )
    assert choose_smoothness(*history).context == 1


def test_choose_smoothness_limits_degree_for_high_dimensional_contexts():
    selection = choose_smoothness(
        *generate_history(lambda contexts: contexts[:, 0], lambda price: -price, 50, 300)
    )
    make_policy(
        "asmlpe", price_range=(1, 2), n_features=50, horizon=300, smoothness=selection.context
    )
    assert selection.table.query("effect == 'context'")["smoothness"].tolist() == [1, 2]


def test_choose_smoothness_rejects_too_few_rows():
    with pytest.raises(InputError, match="at least 50 rows"):
        choose_smoothness(*generate_history(lambda contexts: 0, lambda price: -price, row_count=20))
