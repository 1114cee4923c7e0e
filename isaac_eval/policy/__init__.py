"""From a checkpoint to an actor on a device."""
