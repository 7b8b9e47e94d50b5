"""The run config: all that decides a run, beside its data.

Its fields come in four groups, and each part of the code asks for the group that it needs. A `RunConfig` is all four,
and is written as one flat file.
"""

from relvae.config.data import DataConfig
from relvae.config.evaluation import EvaluationConfig
from relvae.config.model import ModelConfig
from relvae.config.run import RunConfig
from relvae.config.training import TrainingConfig

__all__ = ["DataConfig", "EvaluationConfig", "ModelConfig", "RunConfig", "TrainingConfig"]
