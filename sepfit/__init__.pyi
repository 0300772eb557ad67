from . import datasets as datasets
from .core.errors import InputError as InputError
from .evaluation.backtests import backtest as backtest
from .evaluation.backtests import backtest_lift as backtest_lift
from .evaluation.comparison import Comparison as Comparison
from .evaluation.comparison import compare_models as compare_models
from .evaluation.cross_elasticities import (
    estimate_cross_elasticities as estimate_cross_elasticities,
)
from .evaluation.diagnosis import diagnose as diagnose
from .evaluation.items import item_elasticities as item_elasticities
from .evaluation.items import segment_elasticities as segment_elasticities
from .evaluation.separability import Separability as Separability
from .evaluation.separability import check_separability as check_separability
from .model.cross.shelf import ShelfResponse as ShelfResponse
from .model.estimator import SeparableDemandRegressor as SeparableDemandRegressor
from .model.estimator import load as load
from .model.price.response import PriceResponse as PriceResponse
from .model.storage import load_recipe as load_recipe
from .pricing.next_period import review_next_period as review_next_period
from .pricing.review import PriceReview as PriceReview
from .pricing.review import recommend_prices as recommend_prices
from .pricing.review import review_prices as review_prices
from .pricing.scenario import Scenario as Scenario
from .pricing.scenario import what_if as what_if
from .report.assembly import make_report as make_report
from .report.plots import plot_demand_curves as plot_demand_curves
from .report.plots import plot_elasticities as plot_elasticities
from .report.plots import plot_profit_curves as plot_profit_curves
from .sales.notes import Note as Note
from .sales.reading import read_sales as read_sales
from .sales.table import SalesTable as SalesTable
