"""What runs in each step of a rebuilt task, as batched torch: actions, motors, commands, observations and ends."""
