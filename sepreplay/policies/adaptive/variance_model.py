"""The noise variance of scaled demand, as a function of its mean and of the row's volume."""

from typing import NamedTuple

import numpy as np

from sepfit.core.arrays import FloatArray
from sepfit.core.jit import compile_inline, compile_kernel
from sepreplay.policies.adaptive.additive_function import Int32Array

# Bands are evenly spaced in the square root of the expected scaled demand.
_BAND_COUNT, _BANDS_PER_UNIT = 20, 4
# The weight, in rows, of the adjacent band's variance in each band's estimate.
_PRIOR_ROW_COUNT = 20
# Candidate exponents. In units sold, 0 is noise proportional to the volume, -1 is Poisson noise,
# and -2 is constant noise.
_VOLUME_EXPONENTS = (0.0, -0.33, -0.67, -1.0, -2.0)
_MIN_VARIANCE = 1e-8


class VarianceModel(NamedTuple):
    """The model `band_variances[band] * (volume / reference_volume)**volume_exponent`.

    A band is an interval of the expected demand. `increases_with_mean` is true if the variance has
    a clear upward trend in that expectation.
    """

    band_variances: FloatArray
    reference_volume: float
    volume_exponent: float
    increases_with_mean: bool


def make_constant_variance() -> VarianceModel:
    return VarianceModel(np.ones(_BAND_COUNT), 1.0, 0.0, False)


@compile_inline
def _find_band(mean: float) -> int:
    return min(int(_BANDS_PER_UNIT * np.sqrt(max(mean, 0.0))), _BAND_COUNT - 1)


@compile_inline
def get_band_variance(model: VarianceModel, mean: float) -> float:
    """Return the noise variance at expected demand `mean` and the reference volume."""
    return float(model.band_variances[_find_band(mean)])


@compile_inline
def predict_variance(model: VarianceModel, mean: float, volume: float) -> float:
    volume_factor = (
        (volume / model.reference_volume) ** model.volume_exponent if model.volume_exponent else 1.0
    )
    return float(get_band_variance(model, mean) * volume_factor)


@compile_kernel
def predict_variances(model: VarianceModel, means: FloatArray, volumes: FloatArray) -> FloatArray:
    variances = np.empty(len(means))
    for i in range(len(means)):
        variances[i] = predict_variance(model, means[i], volumes[i])
    return variances


def fit_variance_model(
    squared_residuals: FloatArray,
    means: FloatArray,
    volumes: FloatArray,
    min_trend_z_score: float = 1.5,
) -> VarianceModel:
    """Fit the band variances, and choose the volume exponent by Gaussian likelihood.

    `increases_with_mean` is set if the trend of the absolute residuals in `sqrt(means)` exceeds
    `min_trend_z_score`.
    """
    bands, reference_volume, volume_exponent = _find_bands(means), float(volumes[0]), 0.0
    band_variances = _estimate_band_variances(bands, squared_residuals)
    if (volumes != reference_volume).any():
        log_volumes = np.log(volumes / reference_volume)
        reference_volume = reference_volume * np.exp(log_volumes.mean())
        log_volumes = log_volumes - log_volumes.mean()
        standardized_squares = squared_residuals / band_variances[bands] + _MIN_VARIANCE
        losses = [
            np.mean(standardized_squares * np.exp(-exponent * log_volumes))
            for exponent in _VOLUME_EXPONENTS
        ]
        volume_exponent = _VOLUME_EXPONENTS[np.argmin(losses)]
        band_variances = _estimate_band_variances(
            bands, squared_residuals * np.exp(-volume_exponent * log_volumes)
        )
    centered_root = np.sqrt(np.maximum(means, 0))
    centered_root -= centered_root.mean()
    trend_z_score = (
        centered_root
        @ np.sqrt(squared_residuals)
        / np.sqrt(centered_root @ centered_root * squared_residuals.mean() + _MIN_VARIANCE)
    )
    return VarianceModel(
        band_variances,
        float(reference_volume),
        volume_exponent,
        bool(trend_z_score > min_trend_z_score),
    )


def _estimate_band_variances(
    bands: Int32Array,
    squared_residuals: FloatArray,
    increase_speedup: int = 5,
    max_precision_ratio: int = 100,
) -> FloatArray:
    """Return each band's variance, shrunk toward the adjacent band nearer to the modal one.

    The prior weight is divided by `increase_speedup` for a band whose sample variance is at least
    the prior's. No variance is below the pooled variance over `max_precision_ratio`.
    """
    pooled_variance = max(float(squared_residuals.mean()), _MIN_VARIANCE)
    counts, sums = (
        np.bincount(bands, weights, _BAND_COUNT).tolist() for weights in (None, squared_residuals)
    )
    band_variances, modal_band = np.empty(_BAND_COUNT), int(np.argmax(counts))
    for band_order in (range(modal_band, _BAND_COUNT), range(modal_band, -1, -1)):
        prior_variance = pooled_variance
        for k in band_order:
            # An underestimated variance gives rows excessive weight, so a decrease needs more
            # evidence than an increase.
            prior_count = _PRIOR_ROW_COUNT / (
                1 if sums[k] < prior_variance * counts[k] else increase_speedup
            )
            band_variances[k] = prior_variance = (sums[k] + prior_count * prior_variance) / (
                counts[k] + prior_count
            )
    return np.maximum(band_variances, max(pooled_variance / max_precision_ratio, _MIN_VARIANCE))


@compile_kernel
def _find_bands(means: FloatArray) -> Int32Array:
    bands = np.empty(len(means), np.int32)
    for i in range(len(means)):
        bands[i] = _find_band(means[i])
    return bands
