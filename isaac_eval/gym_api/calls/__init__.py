"""The methods of `gymapi.Gym`, by topic."""
