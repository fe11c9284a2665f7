from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"
# Run after each notebook's last cell, to hold it to what its text claims.
CLAIMS = {
    "1_quick_start": "assert class_ari(y, model.labels_) > 0.95",
    "2_level_by_level": "assert len(model.clusters_) == 3 and explorer.image.value",
    "3_sites": """
assert len(model.clusters_) == 4
assert min(model.sites_["south"].sizes) < 100 < min(model.sites_["north"].sizes)
assert all(traffic.bytes_sent for traffic in model.traffic_.values())
""",
    "4_irrelevant_columns": """
assert scores["ISC"].min() > 0.95 and scores.loc[0].min() > 0.95
assert scores.loc[100].drop("ISC").max() < 0.8
""",
}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_is_stored_clean_and_runs(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    notebook.cells.append(nbformat.v4.new_code_cell(CLAIMS[path.stem]))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
