"""A model from a run folder, which knows the images that it learned from and can be scored on others."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from relvae.errors import InputError
from relvae.metrics import Metrics
from relvae.models.trained import TrainedModel
from relvae.parsing.documents import Document
from relvae.process import preserved
from relvae.progress import SILENT, Printed


class LoadedModel(TrainedModel):
    """A trained model, as `relvae.load` and `relvae.train` give it.

    Attributes:
        split_list: The content of its folder's splits.csv, if there was one.
        seen_by_source: The content ids of the images that the encoder that it started from had learned from.
    """

    split_list: bytes | None = None
    seen_by_source: frozenset[str] = frozenset()

    def seen_images(self) -> set[str] | None:
        """The content ids of the images that trained or calibrated it. None if its folder did not list them."""
        try:
            lines = list(csv.DictReader(io.StringIO((self.split_list or b"").decode())))
            seen = {line["content"] for line in lines if line.get("content") and line["split"] != "test"}
        except (ValueError, KeyError, csv.Error) as error:
            raise InputError(f"the model's splits.csv is damaged ({error}). Restore it from a copy.") from error
        return seen | self.seen_by_source if seen else None

    def evaluate(
        self,
        data: Any,
        labels: Any = None,
        *,
        set: Mapping[str, Any] | None = None,
        progress: bool = False,
    ) -> Metrics:
        """Score the model on other data. Images that it has learned from are left out, and counted.

        Args:
            data: Whatever `dataset` can name, or images or features as `encode` takes them.
            labels: Each image's class, if `data` does not hold them.
            set: Fields that say how to read the data, such as `{"label": "grade"}`.

        Example:
            >>> model.evaluate("site-2/labels.csv")["transfer/pair_auroc"]
        """
        from relvae.evaluation.other_data import evaluate_on
        from relvae.ingest.sources.npz import Arrays, given_arrays

        with preserved():
            changes = dict(set or {})
            arrays: Arrays = {}
            if isinstance(data, str | Path):
                if labels is not None:
                    raise InputError(f"{data} must hold its own labels. Give labels= only with a list or an array.")
                changes["dataset"] = str(Path(data).expanduser())
            elif getattr(data, "ndim", None) == 2:
                arrays = given_arrays(None, labels, None, features=data)
            else:
                arrays = given_arrays(data, labels, None)
            with Document("the other data", {}).blame():
                return evaluate_on(self, changes, arrays, self.seen_images(), Printed() if progress else SILENT)
