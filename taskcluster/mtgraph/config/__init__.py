"""The training config: reading it, validating it, and asking it questions."""

from mtgraph.config.loading import load_config
from mtgraph.config.training_config import TrainingConfig

__all__ = ["TrainingConfig", "load_config"]
