"""Paths of the repository root and the fixture directory."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
FIXTURE_DIRECTORY = ROOT / "tests" / "files"
