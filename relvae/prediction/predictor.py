"""The predictor as it is stored and exported: one linear layer, whose columns are shared out among its outputs."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

if TYPE_CHECKING:
    import pandas


class Role(StrEnum):
    LABEL = "label"
    SCORE = "score"
    FACTOR = "factor"


class Output(NamedTuple):
    """One thing that is predicted: a probability for each of its `levels` or, without any, a number."""

    role: Role
    name: str
    levels: tuple[Any, ...] = ()

    @property
    def width(self) -> int:
        return len(self.levels) or 1


Predictions = dict[Output, np.ndarray]  # Probabilities (N, levels), or numbers (N,).


class Predictor(nn.Module):
    """Maps rows (N, width), such as codes, to a tensor for each of its `outputs`."""

    centre: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, outputs: Sequence[Output], width: int) -> None:
        super().__init__()
        self.outputs, self.width = tuple(outputs), width
        columns = sum(output.width for output in outputs)
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("weight", torch.zeros(width, columns))
        self.register_buffer("bias", torch.zeros(columns))

    def description(self) -> dict[str, Any]:
        """Plain values, from which `from_description` makes a predictor of this form."""
        return {"outputs": [output._asdict() for output in self.outputs], "width": self.width}

    @classmethod
    def from_description(cls, stored: Mapping[str, Any]) -> "Predictor":
        outputs = [Output(Role(one["role"]), one["name"], tuple(one["levels"])) for one in stored["outputs"]]
        return cls(outputs, stored["width"])

    def forward(self, rows: Tensor) -> list[Tensor]:
        values = (rows.flatten(1) - self.centre) @ self.weight + self.bias
        parts = values.split([output.width for output in self.outputs], dim=1)
        return [
            part.softmax(dim=1) if output.levels else part[:, 0]
            for output, part in zip(self.outputs, parts, strict=True)
        ]

    @torch.no_grad()
    def predict(self, chunks: Iterable[Tensor]) -> Predictions:
        """The predictions for rows that come a few at a time."""
        by_output = zip(*(self(chunk.to(self.centre.device)) for chunk in chunks), strict=True)
        return {output: torch.cat(parts).cpu().numpy() for output, parts in zip(self.outputs, by_output, strict=True)}


def as_table(predictions: Predictions, files: Sequence[Any] | np.ndarray | None = None) -> "pandas.DataFrame":
    """The columns `file`, `label`, `confidence`, `p_CLASS`, `score` and each factor's name, as far as they apply."""
    import pandas

    columns: dict[str, Any] = {} if files is None else {"file": list(files)}
    for output, values in predictions.items():
        answers = [output.levels[place] for place in values.argmax(axis=1)] if output.levels else values
        name = output.name
        while name in columns:  # A factor may be called `score`.
            name = f"factor_{name}"
        columns[name] = answers
        if output.role is Role.LABEL:
            columns["confidence"] = values.max(axis=1)
            columns |= {f"p_{level}": values[:, place] for place, level in enumerate(output.levels)}
    return pandas.DataFrame(columns)
