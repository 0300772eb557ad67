"""The baseline models of Table 1, which treat the price as an ordinary feature."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from statsmodels.regression.linear_model import OLS

from sepfit.core.arrays import FloatArray
from sepfit.core.labels import factorize_labels
from sepfit.core.parallel import count_threads, fit_serially
from sepfit.model.context.encoding import convert_to_floats, has_labels
from sepfit.sales.table import SalesTable

_MAX_DUMMY_COUNT = 300  # per column; rarer levels share one dummy, to bound the dense design matrix


class Predictor(Protocol):
    """A fitted model that predicts units from the columns of `SalesTable.X`."""

    def predict(self, X: pd.DataFrame) -> FloatArray: ...


@dataclass(frozen=True)
class BaselineFeatures:
    """A transformer from the separable model's input columns to categoricals and floats.

    The time column is excluded: the separable model uses it for folds, not as a feature, and trees
    that split on it forecast worse.
    """

    categorical: list[str]
    numeric: list[str]

    @classmethod
    def from_sales(cls, sales: SalesTable) -> Self:
        """Treat the item columns and label-valued columns as categorical, the rest as numeric."""
        names = [name for name in sales.X.columns if name != sales.roles["time"]]
        item_columns = sales.roles["item"] or []
        categorical = [name for name in names if name in item_columns or has_labels(sales.X[name])]
        return cls(categorical, [name for name in names if name not in categorical])

    def __call__(self, X: pd.DataFrame) -> pd.DataFrame:
        features: dict[str, Any] = {name: convert_to_floats(X[name]) for name in self.numeric}
        for name in self.categorical:
            codes, labels = factorize_labels(X[[name]])
            features[name] = pd.Categorical.from_codes(codes, pd.Index(labels, dtype=object))
        return pd.DataFrame(features)


@dataclass(frozen=True)
class CatBoostBaseline:
    """CatBoost regression with default hyperparameters."""

    features: BaselineFeatures
    booster: CatBoostRegressor

    @classmethod
    def fit(
        cls, features: BaselineFeatures, train: SalesTable, seed: int, n_jobs: int | None
    ) -> Self:
        booster = CatBoostRegressor(
            random_seed=seed,
            thread_count=count_threads(n_jobs),
            allow_writing_files=False,
            logging_level="Silent",
        )
        fit_serially(booster, features(train.X), train.y, cat_features=features.categorical)
        return cls(features, booster)

    def predict(self, X: pd.DataFrame) -> FloatArray:
        return np.asarray(self.booster.predict(self.features(X), prediction_type="RawFormulaVal"))


@dataclass(frozen=True)
class LinearBaseline:
    """Least squares with one-hot encoding, median imputation and missing-value indicators."""

    features: BaselineFeatures
    encoder: Any
    intercept: float
    coefficients: FloatArray

    @classmethod
    def fit(cls, features: BaselineFeatures, train: SalesTable) -> Self:
        one_hot_encoder = OneHotEncoder(
            handle_unknown="infrequent_if_exist",
            max_categories=_MAX_DUMMY_COUNT,
            sparse_output=False,
        )
        imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
        column_transformer = make_column_transformer(
            (one_hot_encoder, features.categorical), remainder=imputer
        )
        encoder = make_pipeline(column_transformer, StandardScaler())
        design, units = encoder.fit_transform(features(train.X)), train.y.to_numpy(float)
        # The design matrix is centered, so the intercept is the mean. A negligible ridge penalty
        # makes the solution unique although the dummies are collinear.
        regression = OLS(units - units.mean(), design).fit_regularized(alpha=1e-9, L1_wt=0)
        return cls(features, encoder, units.mean(), regression.params)

    def predict(self, X: pd.DataFrame) -> FloatArray:
        return np.asarray(
            self.intercept + self.encoder.transform(self.features(X)) @ self.coefficients
        )
