"""Selection by AIC between the identity link (additive demand) and the log (multiplicative)."""

from dataclasses import dataclass

import numpy as np

from sepfit.core.arrays import FloatArray
from sepreplay.policies.adaptive import columns
from sepreplay.policies.adaptive.curve import (
    PIECE_COUNT,
    SlopeMixture,
    compute_curve_posterior,
    compute_knot_weights,
    make_default_prior,
    make_flat_curve,
)
from sepreplay.policies.adaptive.fitting import PosteriorFitter
from sepreplay.policies.adaptive.history import TrainingHistory
from sepreplay.policies.adaptive.posterior import DemandPosterior, make_initial_posterior
from sepreplay.policies.adaptive.warm_start import WarmStart

# AIC differences. The preferred link gets the bonus. If the inactive link then trails by more than
# the threshold, its next refit is at 3 times the current row count instead of 2 times.
_AIC_PREFERENCE_BONUS, _AIC_BACKOFF_THRESHOLD = 20, 30
# Noise can make demand negative. The log link is not tried if the negative values sum to more than
# this fraction of total demand.
_MAX_NEGATIVE_FRACTION = 0.005


@dataclass
class LinkSelector:
    """One posterior per link, of which the better fitting one sets the prices.

    Attributes
    ----------
    active, inactive : DemandPosterior
        The posterior that sets the prices, and that of the other link.
    warm_start : WarmStart or None
        The prior for the link of the offline model.
    next_refit_row_count : float
        The number of learned rows before which `inactive` is not refitted.
    inactive_row_count : float
        The number of learned rows at the last refit of `inactive`.
    """

    active: DemandPosterior
    inactive: DemandPosterior
    warm_start: WarmStart | None
    next_refit_row_count: float = 25
    inactive_row_count: float = 0

    @classmethod
    def from_warm_start(cls, n_features: int, warm_start: WarmStart | None) -> LinkSelector:
        """Return an unfitted selector whose active link is the warm start's, or the identity."""
        binned_count = (
            n_features
            + columns.CONTEXT
            - (columns.TIME if warm_start is None else columns.PRIOR_LEVEL)
        )
        is_log = warm_start is not None and warm_start.is_log
        active = make_initial_posterior(binned_count, is_log=is_log)
        if warm_start is not None:
            curve = make_flat_curve(warm_start.prices[0], warm_start.prices[-1])
            mean_curve, zeros = warm_start.draws.mean(axis=0), np.zeros(PIECE_COUNT + 1)
            prior = warm_start.build_prior(
                curve.knots,
                make_default_prior(np.polyfit(warm_start.prices, mean_curve, 1)[0] - 1e-6),
            )
            [anchor] = compute_knot_weights(curve, np.interp([0.0], -mean_curve, warm_start.prices))
            curve = compute_curve_posterior(curve, prior, np.diag(zeros), zeros, anchor)
            steepness = active.steepness._replace(
                item_variance=np.array([warm_start.steepness_variance])
            )
            active = active._replace(is_warm=True, curve=curve, steepness=steepness)
        return cls(active, make_initial_posterior(binned_count, is_log=not is_log), warm_start)

    def refit(self, features: FloatArray, records: FloatArray, learned_count: float) -> None:
        """Refit `active`. If `inactive` is due, refit it too and activate the better one."""
        demand = records[:, columns.DEMAND]
        if not demand.any():
            return
        prior_demand = (
            np.ones(len(records))
            if self.warm_start is None
            else self.warm_start.predict_demand(features, records)
        )
        history = TrainingHistory.from_rows(features, records, len(self.active.edges), prior_demand)
        active_fitter = self._fit_link(history, self.active, 1)
        self.active = active_fitter.build_posterior()
        is_log_feasible = np.minimum(demand, 0).sum() >= -_MAX_NEGATIVE_FRACTION * demand.sum()
        if learned_count < self.next_refit_row_count or (
            self.inactive.is_log and not is_log_feasible
        ):
            return

        # A posterior last fitted to at most a third of the rows gets a second iteration.
        inactive_fitter = self._fit_link(
            history, self.inactive, 1 if learned_count < 3 * self.inactive_row_count else 2
        )
        self.inactive, self.inactive_row_count = inactive_fitter.build_posterior(), learned_count
        # Both AICs use the same row variances, so that their log-determinant terms cancel.
        variance = np.sqrt(
            active_fitter.compute_row_variances() * inactive_fitter.compute_row_variances()
        )
        aic_advantage = inactive_fitter.compute_aic(variance) - active_fitter.compute_aic(variance)
        aic_advantage += (
            _AIC_PREFERENCE_BONUS
            if self._should_prefer_log() == self.active.is_log
            else -_AIC_PREFERENCE_BONUS
        )
        if aic_advantage < 0:
            self.active, self.inactive = self.inactive, self.active
        else:
            self.next_refit_row_count = learned_count * (
                3 if aic_advantage > _AIC_BACKOFF_THRESHOLD else 2
            )

    def _should_prefer_log(self, max_coupling: float = 0.5) -> bool:
        """Return whether to prefer the log link at similar AICs, as with weak context effects.

        A coupling beyond `max_coupling` toward the other link is evidence against a link. Noise
        that increases with the mean favors the log.
        """
        if self.warm_start is not None:
            return self.warm_start.is_log
        identity_posterior, log_posterior = sorted(
            [self.active, self.inactive], key=lambda posterior: posterior.is_log
        )
        return identity_posterior.coupling > max_coupling or (
            self.active.variance_model.increases_with_mean
            and log_posterior.coupling > -max_coupling
        )

    def _fit_link(
        self,
        history: TrainingHistory,
        posterior: DemandPosterior,
        iteration_count: int,
        initial_iteration_count: int = 3,
    ) -> PosteriorFitter:
        """Refit `posterior`, and restart from an unfitted one if the iterations diverge.

        An unfitted posterior starts far from the optimum, so it gets `initial_iteration_count`
        iterations instead of `iteration_count`.
        """
        prior: SlopeMixture = make_default_prior(history.initial_slope)
        if self.warm_start is not None and posterior.is_warm:
            prior = self.warm_start.build_prior(history.curve.knots, prior)
        fitter = PosteriorFitter(history, posterior, prior)
        for _ in range(iteration_count if posterior.demand_unit else initial_iteration_count):
            fitter.run_iteration()
        if posterior.demand_unit and fitter.has_diverged():
            initial_posterior = make_initial_posterior(
                len(posterior.edges), is_log=posterior.is_log
            )
            return self._fit_link(
                history, initial_posterior._replace(is_warm=posterior.is_warm), iteration_count
            )
        return fitter
