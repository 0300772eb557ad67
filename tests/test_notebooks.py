"""Execution of the notebooks in notebooks/."""

import nbformat
import pytest
from nbclient import NotebookClient

from tests.paths import ROOT

NOTEBOOK_PATHS = sorted((ROOT / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize(
    "notebook_path", NOTEBOOK_PATHS, ids=lambda notebook_path: notebook_path.stem
)
def test_notebook_outputs_a_figure_and_no_stderr(notebook_path, tmp_path):
    notebook = nbformat.read(notebook_path, as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert [output["text"] for output in outputs if output.get("name") == "stderr"] == []
