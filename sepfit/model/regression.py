"""Ridge regression under the identity link or the log link."""

import numpy as np

from sepfit.core.arrays import FloatArray, IntArray
from sepfit.model import weighted
from sepfit.model.links import IDENTITY, Link

_MAX_ITERATION_COUNT = 100
# Maximum increase of a log mean in one iteration. Newton's method overshoots an exponential when it
# starts below the solution.
_MAX_STEP = 2


def fit_ridge(
    design: FloatArray,
    label: FloatArray,
    weight: FloatArray,
    offset: FloatArray,
    link: Link,
    *,
    ridge: FloatArray | float,
    groups: IntArray | None = None,
    tolerance: float = 1e-4,
) -> tuple[FloatArray, FloatArray]:
    """Fit `label ~ link(offset + design @ coefficients)` by Newton's method.

    The loss is the squared error under the identity link and the Poisson deviance under the log
    link. `ridge` is each coefficient's penalty as a fraction of its Fisher information at `offset`.
    Each of `groups` gets an unpenalized intercept, which `offset` should approximate. Iteration
    stops when the weighted mean squared step of the linear predictor is below `tolerance`.

    Return the coefficients and each row's fitted linear predictor.
    """
    unit_exposure, effect = np.ones(len(label)), offset
    coefficients = np.zeros(design.shape[1])
    information = np.einsum(
        "i,ij,ij->j", weight * link.compute_unit_derivative(unit_exposure, effect), design, design
    )
    penalty = np.where(information > 0, ridge * information, 1)
    for _ in range(_MAX_ITERATION_COUNT):
        curvature = weight * link.compute_unit_derivative(unit_exposure, effect)
        score = weight * (label - link.to_units(unit_exposure, effect))
        centered_design, intercept_step = design, np.zeros(1)
        if groups is not None:  # The intercepts are partialled out (Frisch-Waugh-Lovell).
            group_curvature = np.maximum(np.bincount(groups, curvature), np.finfo(float).tiny)
            centered_design = (
                design
                - (weighted.sum_by_group(design, groups, curvature).T / group_curvature).T[groups]
            )
            intercept_step = (np.bincount(groups, score) / group_curvature)[groups]
        hessian = weighted.compute_cross_products(
            centered_design, centered_design, curvature
        ) + np.diag(penalty)
        gradient = centered_design.T @ score - penalty * coefficients
        step = np.asarray(np.linalg.solve(hessian, gradient), float)
        effect_step = centered_design @ step + intercept_step
        damping = 1 if link is IDENTITY else _MAX_STEP / max(_MAX_STEP, effect_step.max())
        coefficients, effect = coefficients + damping * step, effect + damping * effect_step
        if link is IDENTITY or np.average(effect_step**2, weights=curvature) < tolerance:
            break
    return coefficients, effect
