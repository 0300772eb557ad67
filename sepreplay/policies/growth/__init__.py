"""Policies for a growing market, after Zhu and Zheng (2020).

They are reconstructed from that paper's proofs, as its pseudocode was not available.
"""
