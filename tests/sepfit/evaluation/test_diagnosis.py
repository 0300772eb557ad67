"""`backtest` and `diagnose`."""

import numpy as np
import pytest

import sepfit


def test_backtest_trains_only_on_earlier_periods(shop):
    sales = sepfit.read_sales(shop)
    scores = sepfit.backtest(sales, n_origins=2)
    assert scores[["training_rows", "test_rows"]].to_numpy().tolist() == [[160, 80], [240, 80]]
    train, test = sales.split(0.75)
    model = sepfit.SeparableDemandRegressor(**sales.roles).fit(train.X, train.y)
    assert scores["mse"][1] == pytest.approx(np.mean((model.predict(test.X) - test.y) ** 2))
    with pytest.raises(sepfit.InputError, match="at least 60 periods"):
        sepfit.backtest(sales, n_origins=30)


def test_diagnose_reports_top_feature_and_separability(shop):
    findings = sepfit.diagnose(sepfit.read_sales(shop))
    assert findings.query("check == 'importance'")["meaning"].iloc[0] == "display"
    assert findings.set_index("check")["value"]["separability_p_value"] > 0.05


def test_diagnose_skips_separability_test_with_few_rows(shop):
    findings = sepfit.diagnose(sepfit.read_sales(shop.head(64))).set_index("check")
    assert findings["meaning"]["separability_p_value"] == "Too little data to test."
