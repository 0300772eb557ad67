"""The state-space filter of item levels and shared shocks, and regression on its innovations."""
