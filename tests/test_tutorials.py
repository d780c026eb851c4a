"""Runs the tutorials and their solutions. As a script, it stores their new outputs: all, or the tutorials named."""

import base64
import io
import json
import os
import re
import sys
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from PIL import Image

TUTORIALS = Path(__file__).parents[1] / "tutorials"
NOTEBOOKS = sorted(TUTORIALS.glob("*.ipynb"))
MOST_BYTES = 600_000
# A reader should see the notice about compiling, but it says nothing in a stored output.
NO_COMPILE_NOTICE = "--IPKernelApp.exec_lines=import logging; logging.getLogger('auglm').setLevel('ERROR')"

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def solution_of(path):
    return path.parent / "solutions" / path.name


def executed(path):
    """A tutorial and its solutions, in one kernel. That spares the solutions' first cell, which runs the tutorial."""
    tutorial, solution = (nbformat.read(one, as_version=4) for one in (path, solution_of(path)))
    first, *rest = code_cells(solution)
    assert first.source == f'%%capture\n%run "../{path.name}"'
    notebook = nbformat.v4.new_notebook(metadata=tutorial.metadata)
    notebook.cells = [*code_cells(tutorial), *rest]
    # With no folders to search, "python3" is this interpreter, whichever kernels the user has installed.
    kernel = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(
        notebook, kernel, timeout=900, record_timing=False, coalesce_streams=True, extra_arguments=[NO_COMPILE_NOTICE]
    )
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    client.execute(cwd=TUTORIALS, env=environment | {"TQDM_DISABLE": "1"}, cleanup_kc=True)
    return tutorial, solution


def store(notebook, path):
    """With its cells numbered from one, and its pictures in a palette, which takes a third of the room."""
    for number, cell in enumerate(code_cells(notebook), 1):
        cell.execution_count = number
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = number
            if "image/png" in output.get("data", {}):
                picture = Image.open(io.BytesIO(base64.b64decode(output.data["image/png"]))).convert("RGB")
                picture.quantize(128, Image.Quantize.MAXCOVERAGE).save(file := io.BytesIO(), "PNG", optimize=True)
                output.data["image/png"] = base64.b64encode(file.getvalue()).decode()
    nbformat.write(notebook, path)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def faults(path):
    """What keeps the stored notebook from being read as it is."""
    cells = code_cells(nbformat.read(path, as_version=4))
    found = [f"over {MOST_BYTES:,} bytes"] if path.stat().st_size > MOST_BYTES else []
    for number, cell in enumerate(cells, 1):
        if cell.execution_count != number:
            found.append(f"cell {number} was not run in order")
        for output in cell.outputs:
            text = json.dumps({kind: value for kind, value in output.get("data", {}).items() if kind != "image/png"})
            if output.output_type == "error" or output.get("name") == "stderr":
                found.append(f"cell {number} has an error or a warning: {output.get('text', output.get('evalue'))}")
            elif re.search(r"site-packages|\.py:\d|application/vnd\.jupyter\.widget", text + output.get("text", "")):
                found.append(f"cell {number} shows a file's path or a progress bar")
    return found


@pytest.mark.slow
@each_notebook
def test_runs(path):
    tutorial, solution = executed(path)
    assert all(cell.execution_count for cell in code_cells(tutorial) + code_cells(solution))


@each_notebook
def test_is_stored_small_and_clean(path):
    assert faults(path) + faults(solution_of(path)) == []


def test_index_links_every_notebook():
    linked = set(re.findall(r"\((\w+\.ipynb)\)", (TUTORIALS / "README.md").read_text(encoding="utf-8")))
    assert linked
    assert linked == {path.name for path in NOTEBOOKS}


if __name__ == "__main__":
    chosen = [Path(name) for name in sys.argv[1:]] or NOTEBOOKS
    found = []
    for path in chosen:
        for notebook, own in zip(executed(path), (path, solution_of(path)), strict=True):
            store(notebook, own)
            found += faults(own)
            print(own, *faults(own), sep="\n  ", flush=True)
    sys.exit(bool(found))
