"""A caller's spec, read into its cells, with the arrays that they passed in as its dataset."""

from pathlib import Path

from relvae.config.data import SAVED_ARRAYS
from relvae.errors import InputError
from relvae.parsing.documents import Document
from sweeps.spec.cells import Cell, parse_spec
from sweeps.spec.spec import Spec

DEFAULT_NAME = "sweep"


def read_spec(document: Document, root: Path, has_arrays: bool) -> tuple[Spec, list[Cell]]:
    """A spec that names no dataset goes on with the arrays that its sweep has saved."""
    name = Path(document.name).stem if document.folder else DEFAULT_NAME
    spec, cells = parse_spec(document, name)
    saved, varied = root / spec.name / SAVED_ARRAYS, "dataset" in (*spec.cells, *spec.search)
    if has_arrays and varied:
        raise InputError("the spec varies `dataset`, so it cannot take images= too.")
    if has_arrays or (saved.exists() and not varied and "dataset" not in spec.base):
        document.assign("base.dataset", str(saved), "the arrays")
        return parse_spec(document, name)
    return spec, cells
