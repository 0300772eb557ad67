"""The parts of `speed.py`, and their measurement of time and memory."""
