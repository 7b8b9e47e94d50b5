"""From a source and its annotations to a prepared dataset."""

import os
from collections.abc import Sequence

import numpy as np

from relvae.config.data import DataConfig
from relvae.data.assembly import split_of_pairs
from relvae.data.prepared import Facts, Pairs, Prepared, Rows
from relvae.data.split_names import SPLITS, UNUSED
from relvae.images.files import FileImages
from relvae.ingest.annotations import Annotations
from relvae.ingest.judgements import Judgement
from relvae.ingest.sources.npz import SPLIT
from relvae.ingest.sources.source import Source
from relvae.ingest.splits import Placement
from relvae.names import some


def prepare(
    source: Source, annotations: Annotations, digests: Sequence[bytes], placement: Placement, config: DataConfig
) -> Prepared:
    """The prepared dataset, but for the facts that only the images' contents tell."""
    row_numbers = np.full(len(source.images), -1)
    row_numbers[placement.order] = np.arange(len(placement.order))
    judged = annotations.judged.by_relation
    pairs = {relation: _as_pairs(judgements).renumbered(row_numbers) for relation, judgements in judged.items()}
    facts = Facts(
        folds=placement.fold_count,
        request=config.request() | {"folds": placement.fold_count},
        classes=annotations.classes.names,
        ordered=annotations.classes.ordered,
        is_order_stated=bool(config.classes),
        is_built_in=source.is_published,
        is_split_given=bool(config.split or source.split),
        factors=tuple(annotations.factors),
        label_column=annotations.label_column,
        judgements=sum(map(len, judged.values())),
        left_out={reason: len(names) for reason, names in source.left_out.items()},
        remarks=_remarks(source, annotations, placement),
        backbone=config.backbone,
    )
    return Prepared(_rows(source, annotations, digests, placement, config), pairs, facts)


def feature_rows(source: Source, positions: np.ndarray) -> np.ndarray:
    """These images' rows as the user counts them, which is how their own features are ordered."""
    return positions if source.user_rows is None else source.user_rows[positions]


def _rows(
    source: Source, annotations: Annotations, digests: Sequence[bytes], placement: Placement, config: DataConfig
) -> Rows:
    order = placement.order
    names = np.array(source.names, dtype=object) if source.names else np.arange(len(source.images))
    places = _places(source)

    groups = None
    if annotations.group_names is not None:
        groups = annotations.group_names[annotations.groups][order]

    table = None
    if source.has_table:
        table = annotations.columns.frame(as_text=[source.image_column, annotations.group_column])
        table = table.drop(columns=SPLIT, errors="ignore").iloc[order].reset_index(drop=True)

    return Rows(
        name=names[order],
        place=None if places is None else places[order],
        digest=np.array(digests, dtype=object)[order] if digests else None,
        feature_row=feature_rows(source, order) if config.features else None,
        group=groups,
        split=placement.splits[order],
        is_copy=placement.is_copy[order],
        fold=None if placement.folds is None else placement.folds[order],
        is_random=annotations.is_random()[order],
        is_skipped=annotations.added.is_skipped[order],
        label=annotations.labels[order],
        factors={factor.name: values[order] for factor, values in annotations.factors.items()},
        table=table,
    )


def _places(source: Source) -> np.ndarray | None:
    """Each image's file, unless they are held in arrays or in a table."""
    if not isinstance(source.images, FileImages):
        return None
    paths = [file for file in source.images.files if isinstance(file, str)]
    if len(paths) < len(source.images):
        return None
    return np.array([os.path.abspath(path) for path in paths], dtype=object)


def _as_pairs(judgements: Sequence[Judgement]) -> Pairs:
    """All that the judgements say, in an order that does not depend on their rows."""
    stated = [(one.a, one.b, one.true, one.tie) for one in judgements]
    implied = [(one.b, one.a, False, one.tie) for one in judgements if one.reverse_is_false]
    columns = zip(*sorted(stated + implied), strict=True)
    return Pairs(*map(np.array, columns))


def _remarks(source: Source, annotations: Annotations, placement: Placement) -> tuple[str, ...]:
    remarks = list(placement.remarks)
    copies = placement.is_copy.sum()
    if copies:
        remarks.append(f"not scored: {copies:,} val and test images that are copies of an image in another split")
    for relation, judgements in annotations.judged.by_relation.items():
        remarks.append(_describe_pairs(relation, judgements, placement))
    remarks += annotations.judged.remarks
    if source.has_table:
        columns = {"images": source.image_column, "labels": annotations.label_column}
        named = [f"{what} from the column {column}" for what, column in columns.items() if column]
        if named:
            remarks.append(", ".join(named))
    for reason, names in source.left_out.items():
        remarks.append(f"left out {len(names):,}, {reason} ({some(names)})")
    return (*remarks, *annotations.columns.remarks)


def _describe_pairs(relation: str, judgements: Sequence[Judgement], placement: Placement) -> str:
    """How many judgements each split uses."""
    splits = np.where(placement.is_copy, UNUSED, placement.splits)
    a, b, _, ties, _ = np.array(judgements).T
    uses = split_of_pairs(splits[a], splits[b])
    counts = [f"{(uses == split).sum():,} {name}" for split, name in enumerate(SPLITS) if split in splits]
    if placement.folds is not None:
        is_in_one_fold = (placement.folds[a] == placement.folds[b]) & (placement.folds[a] >= 0)
        counts.append(f"{is_in_one_fold.sum():,} scored by the folds")
    unused = (uses == UNUSED).sum()
    if unused:
        counts.append(f"{unused:,} unused, since they join a training image to another")
    return f"{len(judgements):,} pairs judged for {relation}, with {ties.sum():,} tied ({', '.join(counts)})"
