"""The price effect f: its estimation, and the response that evaluates it."""
