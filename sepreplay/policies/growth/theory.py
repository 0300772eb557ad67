"""Optimal regret rates when demand grows as t^gamma and noise as t^alpha (Zhu and Zheng)."""

from sepfit.core.validation import check_non_negative


def regret_exponent(gamma: float, alpha: float, *, horizon_known: bool = True) -> float:
    """Return the exponent of T in the optimal regret over T periods, up to logarithms.

    Parameters
    ----------
    gamma, alpha : float
        The growth exponents of demand and of the noise's standard deviation.
    horizon_known : bool, default True
        Whether the policy knows T in advance.

    Returns
    -------
    float
        `gamma + 1` if `alpha >= gamma + 0.5`. Otherwise
        `(gamma + 1)**2 / (3 * gamma - 2 * alpha + 2)` if T is known and `alpha > gamma / 2`, or
        else `alpha + 0.5`.

    Raises
    ------
    InputError
        If `gamma` or `alpha` is negative or not finite.

    Examples
    --------
    >>> regret_exponent(2, 1.75), regret_exponent(2, 1.75, horizon_known=False)
    (2.0, 2.25)
    """
    match policy_for_growth(gamma, alpha, horizon_known=horizon_known):
        case "growth-fixed-horizon":
            return compute_exploration_exponent(gamma, alpha) * (gamma + 1)
        case "growth-anytime":
            return alpha + 0.5
    return gamma + 1


def policy_for_growth(gamma: float, alpha: float, *, horizon_known: bool = True) -> str | None:
    """Return the name of the policy that attains the optimal regret rate.

    Parameters
    ----------
    gamma, alpha : float
        The growth exponents of demand and of the noise's standard deviation.
    horizon_known : bool, default True
        Whether the policy knows the horizon in advance.

    Returns
    -------
    str or None
        A name for `make_policy`, or None if `alpha >= gamma + 0.5`, where no policy can learn.

    Raises
    ------
    InputError
        If `gamma` or `alpha` is negative or not finite.

    Examples
    --------
    >>> policy_for_growth(1, 0), policy_for_growth(1, 1), policy_for_growth(0, 1)
    ('growth-anytime', 'growth-fixed-horizon', None)
    """
    if check_non_negative(alpha, "alpha") >= check_non_negative(gamma, "gamma") + 0.5:
        return None
    return "growth-fixed-horizon" if horizon_known and alpha > gamma / 2 else "growth-anytime"


def compute_exploration_exponent(gamma: float, alpha: float) -> float:
    """Return eta of Theorem 3: with a known horizon T, exploration lasts T^eta periods."""
    return (gamma + 1) / (3 * gamma - 2 * alpha + 2)
