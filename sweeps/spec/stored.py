"""What a spec keeps from the sweep that it goes on with, so that defaults can change between launches."""

from typing import Any, NamedTuple

from sweeps.spec.cells import Cell
from sweeps.spec.spec import Spec

# Leaving one of these out says that there is none, or leaves it to this launch's machines.
NOT_KEPT = {
    "base",
    "cells",
    "exclude",
    "optional",
    "search",
    "start_from",
    "confirm",
    "patience",
    "target",
    "time_limit",
    "resources",
}
LEFT_OUT = object()


class Stored(NamedTuple):
    """A sweep's spec and cells, as its last launch had them."""

    spec: Spec
    cells: list[Cell]

    def spec_fields(self, written: dict[str, Any]) -> dict[str, Any]:
        """The stored values of the fields that the `written` spec leaves out."""
        not_kept = NOT_KEPT | written.keys()
        if "objective" in written:
            not_kept.add("direction")
        return {key: value for key, value in self.spec.plain().items() if key not in not_kept}

    def config_fields(self, spec: Spec, choices: dict[str, Any]) -> dict[str, Any]:
        """A cell's stored values of the fields that `spec` leaves out as before, or writes as before.

        A new cell takes those of the stored one that is most like it.
        """

        def shared_choices(cell: Cell) -> int:
            return sum(choice in choices.items() for choice in cell.choices.items())

        nearest = max(self.cells, key=shared_choices)
        then = self.spec.fields_at(nearest.choices)
        now = spec.fields_at(choices)
        searched = {*self.spec.search, *spec.search}
        return {
            field: value
            for field, value in nearest.config.plain().items()
            if field not in searched and then.get(field, LEFT_OUT) == now.get(field, LEFT_OUT)
        }
