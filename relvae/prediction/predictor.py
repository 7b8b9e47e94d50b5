"""The predictor as it is stored and exported: one linear layer, whose columns are shared out among its outputs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from relvae.prediction.kinds import Output, OutputKind, Predictions

UNFAMILIAR = Output(OutputKind.UNFAMILIAR, "unfamiliar")


class Familiarity(nn.Module):
    """Tells rows (N, width) that lie outside the space which some reference rows span.

    Attributes:
        factors: They scale the centred row's `columns`, which are then given a length of 1.
        axes: The squared length of a row along these is how much of it the references explain, from 0 to 1.
        least: A row of which they explain less is unfamiliar.
    """

    columns: Tensor
    centre: Tensor
    factors: Tensor
    axes: Tensor
    least: Tensor

    def __init__(self, columns: int, axes: int) -> None:
        super().__init__()
        self.register_buffer("columns", torch.zeros(columns, dtype=torch.int64))
        self.register_buffer("centre", torch.zeros(columns))
        self.register_buffer("factors", torch.zeros(columns))
        self.register_buffer("axes", torch.zeros(columns, axes))
        self.register_buffer("least", torch.zeros(()))

    def directions(self, rows: Tensor) -> Tensor:
        return nn.functional.normalize((rows.index_select(1, self.columns) - self.centre) * self.factors, dim=1)

    def explained(self, rows: Tensor) -> Tensor:
        return (self.directions(rows) @ self.axes).square().sum(dim=1)

    def forward(self, rows: Tensor) -> Tensor:
        return self.explained(rows) < self.least


class Predictor(nn.Module):
    """Maps rows (N, width), such as codes, to a tensor for each of its `outputs`."""

    centre: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, outputs: Sequence[Output], width: int) -> None:
        super().__init__()
        self.linear_outputs = tuple(outputs)
        self.width = width
        self.familiarity: Familiarity | None = None
        columns = sum(output.width for output in outputs)
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("weight", torch.zeros(width, columns))
        self.register_buffer("bias", torch.zeros(columns))

    @property
    def outputs(self) -> tuple[Output, ...]:
        return (*self.linear_outputs, UNFAMILIAR) if self.familiarity else self.linear_outputs

    def description(self) -> dict[str, Any]:
        """Plain values, from which `from_description` makes a predictor of this form."""
        outputs = [{"role": one.kind, "name": one.name, "levels": one.levels} for one in self.linear_outputs]
        familiarity = list(self.familiarity.axes.shape) if self.familiarity else None
        return {"outputs": outputs, "width": self.width, "familiarity": familiarity}

    @classmethod
    def from_description(cls, stored: Mapping[str, Any]) -> "Predictor":
        outputs = [Output(OutputKind(one["role"]), one["name"], tuple(one["levels"])) for one in stored["outputs"]]
        predictor = cls(outputs, stored["width"])
        if stored.get("familiarity"):
            predictor.familiarity = Familiarity(*stored["familiarity"])
        return predictor

    def forward(self, rows: Tensor) -> list[Tensor]:
        values = (rows.flatten(1) - self.centre) @ self.weight + self.bias
        parts = values.split([output.width for output in self.linear_outputs], dim=1)
        answers = [
            part.softmax(dim=1) if output.levels else part[:, 0]
            for output, part in zip(self.linear_outputs, parts, strict=True)
        ]
        return [*answers, self.familiarity(rows)] if self.familiarity else answers

    @torch.no_grad()
    def predict(self, chunks: Iterable[Tensor]) -> Predictions:
        """The predictions for rows that come a few at a time."""
        by_output = zip(*(self(chunk.to(self.centre.device)) for chunk in chunks), strict=True)
        return {output: torch.cat(parts).cpu().numpy() for output, parts in zip(self.outputs, by_output, strict=True)}
