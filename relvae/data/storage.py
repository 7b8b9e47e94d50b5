"""A prepared dataset as files: two Parquet tables, and dataset.json with their checksums."""

import hashlib
import json
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from relvae.data.file_names import FACTS, PAIRS, ROWS
from relvae.data.prepared import Factor, Facts, Pairs, Prepared, Rows
from relvae.data.split_names import SPLITS
from relvae.errors import InputError, check_format
from relvae.images.pixels import Scale
from relvae.migration import FORMAT
from relvae.relations import FactorKind

FACTOR = "factor/"  # Before a factor's name, among the columns of the rows.
TABLE = "table/"  # Before the name of a column of the user's own table.
PLAIN_COLUMNS = [column.name for column in fields(Rows) if column.name not in ("factors", "table")]


def pack(prepared: Prepared) -> dict[str, bytes]:
    """The files' content, by name."""
    files = {ROWS: _parquet(_row_columns(prepared.rows)), PAIRS: _parquet(_pair_columns(prepared))}
    about = {
        "format": FORMAT,
        **asdict(prepared.facts),
        "sha256": {name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
    }
    return files | {FACTS: json.dumps(about, indent=1).encode() + b"\n"}


def read(folder: Path) -> Prepared | None:
    """The prepared dataset in a run's folder or in one of a sweep's. None if it has none."""
    if not (folder / FACTS).exists():
        return None
    try:
        about = json.loads((folder / FACTS).read_bytes())
        check_format(folder / FACTS, about.pop("format"), FORMAT)
        checksums = about.pop("sha256")
        rows = _rows(_read_parquet(folder / ROWS, checksums[ROWS]))
        pairs = _pairs(_read_parquet(folder / PAIRS, checksums[PAIRS]))
        return Prepared(rows, pairs, _facts(about))
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"the stored dataset in {folder} is damaged ({error}). Restore it from a copy, "
            f"or remove {FACTS} to have your own files read again."
        ) from error


def request_in(folder: Path) -> dict[str, Any] | None:
    """The values from which the dataset in a folder was prepared. None if there is none, or it is damaged."""
    try:
        return dict(json.loads((folder / FACTS).read_bytes())["request"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _row_columns(rows: Rows) -> dict[str, Any]:
    columns = {name: getattr(rows, name) for name in PLAIN_COLUMNS if getattr(rows, name) is not None}
    columns["split"] = np.take(SPLITS, rows.split)
    if rows.place is not None:
        columns["place"] = [bytes(Path(place)) for place in rows.place]  # A path need not be valid text.
    columns |= {FACTOR + name: values for name, values in rows.factors.items()}
    if rows.table is not None:
        columns |= {TABLE + name: values for name, values in rows.table.items()}
    return columns


def _rows(frame: Any) -> Rows:
    columns = {name: frame[name].to_numpy(copy=True) if name in frame else None for name in PLAIN_COLUMNS}
    columns["split"] = np.array([SPLITS.index(name) for name in frame["split"]])
    if "place" in frame:
        columns["place"] = np.array([place.decode(errors="surrogateescape") for place in frame["place"]], dtype=object)
    factors = {name: values.to_numpy(copy=True) for name, values in _with_prefix(frame, FACTOR).items()}
    table = _with_prefix(frame, TABLE)
    return Rows(**columns, factors=factors, table=table if len(table.columns) else None)  # type: ignore[arg-type]


def _with_prefix(frame: Any, prefix: str) -> Any:
    """The columns whose names start with the prefix, without it."""
    names = [name for name in frame if name.startswith(prefix)]
    return frame[names].rename(columns=lambda name: name.removeprefix(prefix))


def _pair_columns(prepared: Prepared) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {name: [] for name in ("relation", *Pairs._fields)}
    for relation, pairs in prepared.pairs.items():
        columns["relation"] += [relation] * len(pairs.a)
        for name, values in pairs._asdict().items():
            columns[name] += values.tolist()
    return columns


def _pairs(frame: Any) -> dict[str, Pairs]:
    return {
        relation: Pairs(*(part[name].to_numpy(copy=True) for name in Pairs._fields))
        for relation, part in frame.groupby("relation", sort=False)
    }


def _facts(about: dict[str, Any]) -> Facts:
    from relvae.backbones.backbone import BackboneInfo

    typed: dict[str, Any] = {
        "classes": tuple(about["classes"]),
        "factors": tuple(Factor(name, FactorKind(kind), tuple(levels)) for name, kind, levels in about["factors"]),
        "remarks": tuple(about["remarks"]),
        "scale": Scale(**about["scale"]),
        "backbone_info": about["backbone_info"] and BackboneInfo.parse(about["backbone_info"]),
        "usual_size": about["usual_size"] and tuple(about["usual_size"]),
    }
    return Facts(**about | typed)


def _parquet(columns: dict[str, Any]) -> bytes:
    from pandas import DataFrame

    return bytes(DataFrame(columns).to_parquet(index=False, compression="zstd"))


def _read_parquet(path: Path, checksum: str) -> Any:
    from pandas import read_parquet

    if hashlib.sha256(path.read_bytes()).hexdigest() != checksum:
        raise ValueError(f"the checksum of {path.name} is wrong")
    return read_parquet(path)
