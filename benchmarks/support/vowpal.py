"""Vowpal Wabbit's contextual bandits, as policies that `replay` can run."""

from functools import partial
from types import SimpleNamespace

import numpy as np

PRICE_COUNT, BIN_COUNT = 10, 10


class _Bandit:
    """The loss is the negative profit, divided by the maximum absolute profit so far."""

    def __init__(self, arguments, price_range, random_state):
        from vowpalwabbit import Workspace

        self.workspace = Workspace(f"{arguments} --quiet --random_seed {random_state}")
        self.rng, self.max_abs_profit = np.random.default_rng(random_state), 1e-9
        self.min_price, self.max_price = price_range

    def compute_loss(self, decision, demand):
        profit = (decision.price[0] - decision.cost) * demand[0]
        self.max_abs_profit = max(self.max_abs_profit, abs(profit))
        return -profit / self.max_abs_profit

    @staticmethod
    def format_features(context, is_binned):
        features = [
            f"x{index}_{int(value * BIN_COUNT)}" if is_binned else f"x{index}:{value:.5f}"
            for index, value in enumerate(context)
        ]
        return " ".join(features) + " one"


class SquareCB(_Bandit):
    """Ten discrete prices, interacted with the raw or the binned features."""

    def __init__(self, gamma_scale, is_binned, *, price_range, n_features, horizon, random_state):
        arguments = f"--cb_explore_adf --squarecb --gamma_scale {gamma_scale} -q sa"
        super().__init__(arguments, price_range, random_state)
        self.prices = (
            self.min_price
            + (self.max_price - self.min_price) * (np.arange(PRICE_COUNT) + 0.5) / PRICE_COUNT
        )
        self.actions, self.is_binned = [f"|a p{action}" for action in range(PRICE_COUNT)], is_binned

    def decide(self, contexts, terms=None):
        lines = [f"shared |s {self.format_features(contexts[0], self.is_binned)}", *self.actions]
        probabilities = self.workspace.predict(lines)
        action = min(np.searchsorted(np.cumsum(probabilities), self.rng.random()), PRICE_COUNT - 1)
        cost = terms.cost[0] if terms else 0
        return SimpleNamespace(
            price=self.prices[[action]],
            cost=cost,
            action=action,
            probability=probabilities[action],
            lines=lines,
        )

    def learn(self, decision, demand):
        label = f"0:{self.compute_loss(decision, demand):.6f}:{decision.probability:.6g} "
        decision.lines[decision.action + 1] = label + decision.lines[decision.action + 1]
        self.workspace.learn(decision.lines)


class Cats(_Bandit):
    """Continuous prices, scaled to [0, 1]."""

    def __init__(self, leaf_count, epsilon, *, price_range, n_features, horizon, random_state):
        arguments = (
            f"--cats {leaf_count} --bandwidth {0.5 / leaf_count} --min_value 0 --max_value 1"
        )
        super().__init__(f"{arguments} --epsilon {epsilon}", price_range, random_state)

    def decide(self, contexts, terms=None):
        line = f"| {self.format_features(contexts[0], is_binned=False)}"
        scaled_price, density = self.workspace.predict(line)
        price = np.array(
            [self.min_price + (self.max_price - self.min_price) * min(max(scaled_price, 0), 1)]
        )
        cost = terms.cost[0] if terms else 0
        return SimpleNamespace(
            price=price, cost=cost, scaled_price=scaled_price, density=density, line=line
        )

    def learn(self, decision, demand):
        loss = self.compute_loss(decision, demand)
        label = f"ca {decision.scaled_price}:{loss:.6f}:{decision.density}"
        self.workspace.learn(f"{label} {decision.line}")


POLICY_GRID = {
    f"SquareCB {gamma_scale}, {'binned' if is_binned else 'raw'}": partial(
        SquareCB, gamma_scale, is_binned
    )
    for gamma_scale in (10, 100, 1000)
    for is_binned in (False, True)
} | {
    f"CATS {leaf_count}, {epsilon}": partial(Cats, leaf_count, epsilon)
    for leaf_count, epsilon in [(8, 0.05), (16, 0.02)]
}
