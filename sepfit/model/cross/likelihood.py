"""The evidence for the strengths of the nestings, from the innovations in demand."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import stats

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.core.differences import ConsecutiveRowPairs
from sepfit.model import weighted
from sepfit.model.cross.nests import SubstituteGroups
from sepfit.model.cross.within_estimator import MomentEquations, WithinEstimator
from sepfit.model.price.summary import Residuals

# The instrument's transient part is its deviation from its mean over this many later periods.
_LEAD_COUNT = 3
# Sticky prices have little transient variation. If using only that multiplies the standard error by
# more than this, the full instrument is used.
_MAX_ERROR_RATIO = 1.5
# Other sizes replace the first only if they improve the fit by this chi-squared statistic.
_MIN_CHI_SQUARED = 1.0
# A lift is diverted like a price effect under the prior, with this standard deviation of the ratio.
_LIFT_RATIO_PRIOR_SCALE = 0.5


@dataclass(frozen=True)
class StrengthLikelihood:
    """The Gaussian likelihood of the nestings' strengths, relative to the uncorrected f.

    Attributes
    ----------
    substitutes, equations
        The groups and the moments from which it was computed.
    precision, score
        The log likelihood is `score @ strength - strength @ precision @ strength / 2`.
    overlap
        The within-shelf regression coefficient of each nesting's cross effect on the own effect. f
        includes that much of the cross effect.
    """

    substitutes: SubstituteGroups
    equations: MomentEquations
    precision: FloatArray
    score: FloatArray
    overlap: FloatArray

    @classmethod
    def from_equations(cls, substitutes: SubstituteGroups, equations: MomentEquations) -> Self:
        """Marginalize the first coefficient, which is that of the own effect."""
        tail_factor = (
            stats.t.ppf(0.975, equations.degrees_of_freedom) / stats.norm.ppf(0.975)
        ) ** 2
        weighted_jacobian = equations.jacobian.T @ equations.moment_precision / tail_factor
        joint = weighted_jacobian @ np.column_stack([equations.jacobian, equations.moments])
        marginal = joint[1:, 1:] - np.outer(joint[1:, 0], joint[0, 1:]) / joint[0, 0]
        overlap = np.clip(equations.jacobian[0, 1:] / equations.jacobian[0, 0], -1, 1)
        overlap[0] = min(overlap[0], 0)
        return cls(substitutes, equations, marginal[:, :-1], marginal[:, -1], overlap)


@dataclass(frozen=True)
class CrossRegression:
    """Regressions of the innovations in demand on those of the substitutes' effects."""

    residuals: Residuals
    estimator: WithinEstimator
    demand_loss: FloatArray

    @classmethod
    def build(
        cls, residuals: Residuals, items: IntArray, periods: IntArray, substitutes: SubstituteGroups
    ) -> Self:
        """Weight the rows by precision, and within a shelf tilt the weights toward large items.

        Diversion is a fraction of revenue. Where items lose unequally, as large and small packs do,
        precision alone would give the loss of the steadiest ones.
        """
        innovations, precision = residuals.filter.compute_innovations(np.zeros((len(items), 0)))
        item_precision = weighted.compute_group_means(precision, items, np.ones(len(items)))[items]
        tilt = substitutes.size / item_precision
        weight = (
            precision
            * tilt
            / weighted.compute_group_means(tilt, substitutes.shelf, precision)[substitutes.shelf]
        )
        estimator = WithinEstimator.from_controls(np.zeros((len(items), 0)), weight, periods, items)
        return cls(residuals, estimator, -innovations[:, 0])

    def choose_likelihood(
        self, candidates: list[SubstituteGroups]
    ) -> tuple[int, StrengthLikelihood] | None:
        """Return the index and the likelihood of the best fitting of `candidates`.

        Return None if the own effect is not identified within shelves.
        """
        regressors, instruments = self._filter_regressors(candidates[0])
        transient, full = (
            self._build_likelihood(candidates[0], regressors, instruments, is_transient)
            for is_transient in (True, False)
        )
        if not transient or not full:
            return None
        is_transient = full.precision[0, 0] <= _MAX_ERROR_RATIO**2 * transient.precision[0, 0]
        best_index, best = 0, transient if is_transient else full
        threshold = best.equations.explained_sum + _MIN_CHI_SQUARED * best.equations.dispersion
        for index, groups in enumerate(candidates[1:], 1):
            regressors, instruments = self._filter_regressors(groups)
            likelihood = self._build_likelihood(groups, regressors, instruments, is_transient)
            if likelihood and likelihood.equations.explained_sum > threshold:
                best_index, best, threshold = index, likelihood, likelihood.equations.explained_sum
        return best_index, best

    def estimate_lift_ratio(
        self, substitutes: SubstituteGroups, strength: FloatArray, price_factor: float
    ) -> float:
        """Return the posterior mean of `Substitution.lift_diversion_ratio`, which is at least 0."""
        own_effects = self.residuals.effects[:, [0, 2]] * [price_factor, 1]
        if not (strength.any() and own_effects[:, 1].any()):
            return 1.0
        cross_effects = [
            substitutes.sum_weighted_effects(values) @ strength for values in own_effects.T
        ]
        innovations, _ = self.residuals.filter.compute_innovations(
            np.column_stack([own_effects, *cross_effects])
        )
        estimator = replace(
            self.estimator, controls=self.estimator.residualize_values(innovations[:, 1:-1])
        )
        if not (
            effect := estimator.estimate_effect(
                self.demand_loss, innovations[:, -1], innovations[:, -1]
            )
        ):
            return 1.0
        data_weight = 1 / (1 + (effect.standard_error / _LIFT_RATIO_PRIOR_SCALE) ** 2)
        return max(1 + data_weight * (effect.estimate - 1), 0)

    def _filter_regressors(self, substitutes: SubstituteGroups) -> list[FloatArray]:
        """Return the innovations of the own and the cross effects, and those of their instruments.

        The own effect is a regressor, since part of it remains in the innovations in demand. As for
        f, the instruments are built from the price variation that the context does not predict.
        """
        has_substitutes = substitutes.diversion_weight[:, :1] > 0
        # Centered, so that an item that enters or leaves the shelf is not a price change.
        effects = weighted.subtract_group_means(
            self.residuals.effects[:, :2], self.estimator.items, self.estimator.weight
        )
        columns = [
            column
            for values in effects.T
            for column in (
                has_substitutes * values[:, None],
                substitutes.sum_weighted_effects(values),
            )
        ]
        return np.hsplit(
            self.residuals.filter.compute_innovations(np.hstack(columns)).innovations[:, 1:], 2
        )

    def _build_likelihood(
        self,
        substitutes: SubstituteGroups,
        regressors: FloatArray,
        instruments: FloatArray,
        is_transient: bool,
    ) -> StrengthLikelihood | None:
        # Demeaning removes the shelf's shocks. Only the shelf's cross effect needs its price level.
        shelf_instrument = (
            self._subtract_leads(instruments[:, 1]) if is_transient else instruments[:, 1]
        )
        instruments = weighted.subtract_group_means(
            instruments, substitutes.shelf, self.estimator.weight
        )
        instruments[:, 1] = shelf_instrument
        equations = self.estimator.build_equations(self.demand_loss, regressors, instruments)
        return StrengthLikelihood.from_equations(substitutes, equations) if equations else None

    def _subtract_leads(self, instrument: FloatArray) -> FloatArray:
        """Return `instrument` minus the mean of the item's next `_LEAD_COUNT` values.

        An unmodeled season raises all prices and sales for several periods. On a large shelf the
        substitutes' idiosyncratic changes average out, so it would be mistaken for substitution.
        """
        pairs = ConsecutiveRowPairs.from_periods(self.estimator.items, self.estimator.periods)
        transient, lead = instrument.copy(), instrument
        for _ in range(_LEAD_COUNT):
            lead = np.bincount(pairs.earlier, lead[pairs.later], len(instrument)).astype(float)
            transient -= lead / _LEAD_COUNT
        return transient
