"""The baseline of demand over many periods, and the demand for new products."""
