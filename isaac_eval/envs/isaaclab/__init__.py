"""Tasks of Isaac Lab, and of mjlab, whose settings have the same form."""
