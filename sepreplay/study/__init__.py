"""Numerical checks of the claims of Bu, Simchi-Levi and Wang, and of Zhu and Zheng."""
