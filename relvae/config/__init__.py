"""The run config: all that decides a run, beside its data.

Its fields come in groups, and each part of the code asks for the group that it needs. A `RunConfig` is all of them,
and is written as one flat file. The group of the data is for `relvae.ingest` alone, so it is not offered here.
"""

from relvae.config.evaluation import EvaluationConfig
from relvae.config.model import ModelConfig
from relvae.config.run import RunConfig
from relvae.config.training import TrainingConfig

__all__ = ["EvaluationConfig", "ModelConfig", "RunConfig", "TrainingConfig"]
