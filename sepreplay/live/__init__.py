"""Pricing of real sales, period by period, and off-policy evaluation of the logged prices."""
