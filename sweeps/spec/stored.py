"""What a spec keeps from the sweep that it goes on with, so that defaults can change between launches."""

from typing import Any, NamedTuple

from sweeps.spec.cells import Cell
from sweeps.spec.spec import Spec

# Leaving one of these out says that there is none, or leaves it to this launch's machines.
NOT_KEPT = {"base", "cells", "exclude", "search", "start_from", "confirm", "time_limit", "resources"}
LEFT_OUT = object()


class Stored(NamedTuple):
    """A sweep's spec and cells, as its last launch had them."""

    spec: Spec
    cells: list[Cell]

    def spec_fields(self, written: dict[str, Any]) -> dict[str, Any]:
        """The stored values of the fields that the `written` spec leaves out."""
        not_kept = NOT_KEPT | written.keys() | ({"direction"} if "objective" in written else set())
        return {key: value for key, value in self.spec.plain().items() if key not in not_kept}

    def config_fields(self, spec: Spec, choices: dict[str, Any]) -> dict[str, Any]:
        """A cell's stored values of the fields that `spec` leaves out as before, or writes as before.

        A new cell takes those of the stored one that is most like it.
        """
        cell = max(self.cells, key=lambda cell: sum(pair in choices.items() for pair in cell.choices.items()))
        then, now = self.spec.base | cell.choices, spec.base | choices
        return {
            field: value
            for field, value in cell.config.plain().items()
            if then.get(field, LEFT_OUT) == now.get(field, LEFT_OUT) and field not in (*self.spec.search, *spec.search)
        }
