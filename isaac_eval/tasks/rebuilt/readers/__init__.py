"""Readers turn each way of describing a task into a Contract. `registry` finds the one for a run or a file."""
