"""The normal equations of the slopes, computed from the filter's innovations.

Controls are partialled out (Frisch-Waugh-Lovell). With instruments, the price regressors are
replaced by their first-stage predictions, which gives two-stage least squares.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.model import weighted
from sepfit.model.price.shrinkage.posterior import SufficientStatistics
from sepfit.model.price.state_space.design import CONFOUNDING_COUNT, SLOPE_COUNT, Coefficients
from sepfit.model.price.state_space.filtering import FilterOutput
from sepfit.model.price.state_space.panel_index import PanelIndex

# The filter's columns of the regular and the promotion regressor, which follow the target.
SLOPE_COLUMNS = slice(1, 1 + SLOPE_COUNT)


@dataclass(frozen=True)
class NormalEquations:
    """The normal equations of one Gauss-Newton step from `coefficients`.

    The filter's columns are the target, the price regressors, the controls, the instruments, and
    finally the `SLOPE_COUNT` cell regressors, whose coefficients are a cell's deviations. A
    combination is a vector of weights on all columns except the cell regressors, optionally
    followed by the `CONFOUNDING_COUNT` confounding terms. A transform is a matrix whose columns are
    combinations.
    """

    panel: PanelIndex
    output: FilterOutput
    cells: IntArray
    coefficients: Coefficients

    @property
    def cell_innovations(self) -> FloatArray:
        """The innovations of the cell regressors, with shape (rows, 2)."""
        return self.output.within.innovations[:, -SLOPE_COUNT:]

    @property
    def slope_transform(self) -> FloatArray:
        """The first two columns of `price_transform`: the regular and the promotion regressor."""
        return self.price_transform[:, :SLOPE_COUNT]

    @property
    def price_transform(self) -> FloatArray:
        """The transform to the price regressors, with the controls partialled out."""
        return self._residualized_transform[: self._column_count, : len(self.coefficients.price)]

    def build_statistics(self, cell_dispersion: float, dispersion: float) -> SufficientStatistics:
        """Return the normal equations in terms of the new coefficients instead of the step.

        `cell_dispersion` divides the information about differences between cells, and `dispersion`
        all other information.
        """
        transform, coefficients = self._residualized_transform, self.coefficients
        shared = transform.T @ self._gram @ transform
        cells = np.concatenate(
            [self._cell_information, self._cell_cross_products @ transform], axis=2
        )
        current_coefficients = np.r_[coefficients.price, np.zeros(CONFOUNDING_COUNT)]
        shared[:-1, -1] += shared[:-1, :-1] @ current_coefficients
        shared[:-1, -1] += np.tensordot(coefficients.deviations, cells[..., SLOPE_COUNT:-1], axes=2)
        shared[-1] = np.r_[shared[:-1, -1], 0]
        cells[..., -1] += cells[..., SLOPE_COUNT:-1] @ current_coefficients
        cells[..., -1] += np.matvec(cells[..., :SLOPE_COUNT], coefficients.deviations)
        return SufficientStatistics(
            cells / cell_dispersion, shared / cell_dispersion, cell_dispersion / dispersion
        )

    def solve_controls(self, price_coefficients: FloatArray, deviations: FloatArray) -> FloatArray:
        """Return the controls' coefficients, given the global coefficients and cell deviations."""
        current, gram, controls = self.coefficients, self._gram, self._control_columns
        price_step = price_coefficients - np.r_[current.price, np.zeros(CONFOUNDING_COUNT)]
        score = gram[controls, 0] - gram[np.ix_(controls, self._price_terms)] @ price_step
        score -= np.tensordot(
            deviations - current.deviations, self._cell_cross_products[..., controls], axes=2
        )
        return np.asarray(
            current.controls + np.linalg.solve(gram[np.ix_(controls, controls)], score)
        )

    def compute_row_residuals(self, combination: FloatArray) -> FloatArray:
        """Return the innovations of `combination`, minus the posterior means of shared shocks."""
        within, between_shelves, between_periods = (
            stratum.innovations[:, : self._column_count] @ combination[: self._column_count]
            for stratum in self.output.strata
        )
        shelf_share, period_share = self._between_shares
        between = (
            shelf_share * between_shelves + period_share * between_periods[self._block_periods]
        )
        return np.asarray(within + between[self.panel.block])

    @cached_property
    def target_residuals(self) -> FloatArray:
        """The row residuals of the target."""
        return self.compute_row_residuals(np.eye(self._column_count)[0])

    @cached_property
    def price_residuals(self) -> FloatArray:
        """The row residuals of `slope_transform`, with shape (rows, 2)."""
        return np.transpose(
            [self.compute_row_residuals(combination) for combination in self.slope_transform.T]
        )

    def regress_price_on_controls(self) -> FloatArray:
        """Return the combination of columns that is the price's residual on the controls."""
        controls = np.eye(len(self._gram))[:, self._control_columns]
        return _partial_out(self._price_combination, controls, self._gram)

    @property
    def residual_sum_of_squares(self) -> float:
        """The precision-weighted sum of the target's squared innovations over all strata."""
        return float(self._gram[0, 0])

    @property
    def control_degrees_of_freedom(self) -> float:
        """The effective number of control coefficients under their ridge penalty."""
        gram = self._gram[np.ix_(self._control_columns, self._control_columns)]
        return float(len(gram) - np.trace(np.linalg.inv(gram)))

    @property
    def unexplained_share(self) -> float:
        """The share of the variance of the price's innovations that the controls do not explain."""
        residual, price = self.regress_price_on_controls(), self._price_combination
        return float(residual @ self._gram @ residual / (price @ self._gram @ price or 1))

    @property
    def instrumented_share(self) -> float:
        """The share of the price innovations' variance that only the instruments explain."""
        price = self._price_combination[: self._column_count]
        fitted_price = self._first_stage @ price
        return float(
            fitted_price @ self._base_gram @ fitted_price / (price @ self._base_gram @ price or 1)
        )

    @property
    def instrument_variance_ratio(self) -> float:
        """The first stage's explained sum of squares per instrument, over its residual one."""
        price, gram = self._price_combination[: self._column_count], self._base_gram
        fitted_price = self._first_stage @ price
        residual = _partial_out(
            price - fitted_price, np.eye(len(gram))[:, self._control_columns], gram
        )
        explained_sum = float(fitted_price @ gram @ fitted_price)
        residual_sum = max(float(residual @ gram @ residual), 1e-12 * explained_sum, 1e-300)
        return explained_sum / len(self._instrument_columns) / residual_sum

    @property
    def _column_count(self) -> int:
        """The number of filter columns, excluding the cell regressors."""
        return int(self.output.between_periods.innovations.shape[1])

    @cached_property
    def _control_columns(self) -> IntArray:
        return 1 + len(self.coefficients.price) + np.arange(len(self.coefficients.controls))

    @cached_property
    def _instrument_columns(self) -> IntArray:
        return np.arange(self._control_columns[-1] + 1, self._column_count)

    @cached_property
    def _price_terms(self) -> IntArray:
        """The indices of the price regressors, then those of the confounding terms."""
        return np.append(
            np.arange(1, self._control_columns[0]),
            self._column_count + np.arange(CONFOUNDING_COUNT),
        )

    @cached_property
    def _price_combination(self) -> FloatArray:
        """The total price regressor: the sum of the regular and the promotion regressor."""
        return np.isin(np.arange(len(self._gram)), np.r_[SLOPE_COLUMNS]).astype(float)

    @cached_property
    def _stratum_grams(self) -> list[FloatArray]:
        return [
            weighted.compute_cross_products(innovations, innovations, precision)[
                : self._column_count, : self._column_count
            ]
            for innovations, precision in self.output.strata
        ]

    @cached_property
    def _base_gram(self) -> FloatArray:
        """The Gram matrix of the filter's columns, with a standard normal prior on each control."""
        gram, controls = np.sum(self._stratum_grams, axis=0), self._control_columns
        gram[controls, controls] += 1
        gram[controls, 0] -= self.coefficients.controls
        gram[0, controls] = gram[controls, 0]
        return np.asarray(gram)

    @cached_property
    def _first_stage(self) -> FloatArray:
        """The transform to the component of each column that only the instruments predict."""
        identity = np.eye(self._column_count)
        restricted_residual, full_residual = (
            _partial_out(identity, identity[:, columns], self._base_gram)
            for columns in (
                self._control_columns,
                np.r_[self._control_columns, self._instrument_columns],
            )
        )
        return restricted_residual - full_residual

    @cached_property
    def _stratum_transforms(self) -> list[FloatArray]:
        """For each stratum, the transform to its columns and the confounding terms (Mundlak, 1978).

        A confounding term equals a slope regressor in one between stratum, and zero in the others.
        """
        identity = np.eye(self._column_count)
        transform = self._first_stage if len(self._instrument_columns) else identity
        regressors, zeros = transform[:, SLOPE_COLUMNS], np.zeros((len(identity), SLOPE_COUNT))
        confounding_blocks = [(zeros, zeros), (regressors, zeros), (zeros, regressors)]
        return [np.hstack([identity, *blocks]) for blocks in confounding_blocks]

    @cached_property
    def _gram(self) -> FloatArray:
        """`_base_gram`, extended by the confounding terms."""
        pairs = zip(self._stratum_transforms, self._stratum_grams, strict=True)
        gram = np.sum(
            [transform.T @ stratum_gram @ transform for transform, stratum_gram in pairs], axis=0
        )
        gram[: self._column_count, : self._column_count] = self._base_gram
        return np.asarray(gram)

    @cached_property
    def _residualized_transform(self) -> FloatArray:
        """The transform to `_price_terms` and then the target, with the controls partialled out."""
        identity = np.eye(len(self._gram))
        terms = identity[:, [*self._price_terms, 0]]
        if len(self._instrument_columns):
            regressors = self._price_terms[:-CONFOUNDING_COUNT]
            terms[: self._column_count, : len(regressors)] = self._first_stage[:, regressors]
        return _partial_out(terms, identity[:, self._control_columns], self._gram)

    @cached_property
    def _block_periods(self) -> IntArray:
        bounds = self.panel.period_bounds
        return np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))

    @cached_property
    def _between_shares(self) -> tuple[FloatArray, FloatArray]:
        """Per block, the share of each between stratum's innovation not due to shared shocks."""
        row_precision, block_precision, period_precision = (
            stratum.precision for stratum in self.output.strata
        )
        shelf_share = block_precision / np.bincount(self.panel.block, row_precision)
        period_share = period_precision / np.bincount(self._block_periods, block_precision)
        return shelf_share, shelf_share * period_share[self._block_periods]

    @cached_property
    def _cell_information(self) -> FloatArray:
        innovations, precision = self.cell_innovations, self.output.within.precision
        return weighted.sum_by_group(
            innovations[:, :, None] * innovations[:, None, :], self.cells, precision
        )

    @cached_property
    def _cell_cross_products(self) -> FloatArray:
        """The cell regressors' cross products with the row residuals: (cells, 2, columns)."""
        within, between_shelves, between_periods = self.output.strata
        (shelf_share, period_share), block = self._between_shares, self.panel.block
        indexed_strata = [
            (np.arange(len(block)), within.precision, within),
            (block, within.precision * shelf_share[block], between_shelves),
            (self._block_periods[block], within.precision * period_share[block], between_periods),
        ]
        cross_products = np.zeros((len(self.coefficients.deviations), SLOPE_COUNT, len(self._gram)))
        for (index, weight, stratum), transform in zip(
            indexed_strata, self._stratum_transforms, strict=True
        ):
            for slope, regressor in enumerate(self.cell_innovations.T):
                products = weighted.sum_rows(
                    stratum.innovations, index, self.cells, weight * regressor
                )
                cross_products[:, slope] += products[:, : self._column_count] @ transform
        return cross_products


def _partial_out(targets: FloatArray, nuisance: FloatArray, gram: FloatArray) -> FloatArray:
    """Return the combinations `targets` minus their projections on the combinations `nuisance`."""
    weighted_nuisance = nuisance.T @ gram
    inverse = np.linalg.pinv(weighted_nuisance @ nuisance, hermitian=True)
    return np.asarray(targets - nuisance @ inverse @ (weighted_nuisance @ targets))
