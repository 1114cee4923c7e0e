"""A stand-in for IsaacGymEnvs 1.5.1. It has no `make`, which ignores its seed and may clear Hydra's state."""

from omegaconf import OmegaConf

# As in the real package, each of these fails if the name is taken.
OmegaConf.register_new_resolver("eq", lambda left, right: left.lower() == right.lower())
OmegaConf.register_new_resolver("contains", lambda part, whole: part.lower() in whole.lower())
OmegaConf.register_new_resolver("if", lambda condition, then, otherwise: then if condition else otherwise)
OmegaConf.register_new_resolver("resolve_default", lambda default, given: given if given != "" else default)
