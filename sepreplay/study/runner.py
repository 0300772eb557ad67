"""The registry of studies, and the function that runs them."""

from collections.abc import Sequence
from pathlib import Path

from sepfit.core import files, progress
from sepfit.core.validation import check_integer, get_choice
from sepreplay.study.exponents import TABLES, ExponentStudy
from sepreplay.study.figures import FIGURES, FigureStudy
from sepreplay.study.trials import StudyScale, TrialCache

STUDIES: dict[str, FigureStudy | ExponentStudy] = {**FIGURES, **TABLES}


def run_study(
    out: files.FilePath,
    *,
    names: Sequence[str] | None = None,
    runs: int | None = None,
    quick: bool = False,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> list[Path]:
    """Run the papers' experiments, and write their figures and tables.

    Completed trials are cached in the subdirectory `trials` of `out`, so an interrupted study
    resumes where it stopped.

    Parameters
    ----------
    out : str or path-like
        The output directory.
    names : sequence of str, optional
        Any of "figure3" to "figure11", "rates" and "growth". By default, all of them.
    runs : int, optional
        The number of runs per trial. By default, the paper's 50, or 2 if `quick`.
    quick : bool, default False
        Whether to divide every horizon by 50. This is a smoke test, and does not reproduce the
        papers' results.
    random_state : int, default 0
        The seed of each trial.
    n_jobs : int, optional
        The number of parallel workers, as in `replay`.

    Returns
    -------
    list of Path
        The CSV and PNG files that were written.

    Raises
    ------
    InputError
        If a name is unknown, or `runs` is not a positive integer.
    """
    studies = {name: get_choice(STUDIES, name, "study") for name in names or STUDIES}
    default_runs, horizon_divisor = (2, 50) if quick else (50, 1)
    scale = StudyScale(
        default_runs if runs is None else check_integer(runs, "runs"), horizon_divisor
    )
    cache, output_paths = TrialCache(Path(out, "trials"), random_state, n_jobs), []
    for name, study in studies.items():
        trials = study.list_trials(scale)
        for trial in progress.track_progress(trials, name, len(trials)):
            cache.get_trace(trial)
        output_paths += study.write_results(cache, scale, Path(out, name))
    return output_paths
