"""Price optimization under business rules, and scenario forecasts."""
