"""What the adapters of other people's envs share: tensors, episode clocks, and single or batched stepping."""
