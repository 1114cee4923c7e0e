"""Entry points: the command line becomes typed settings, and those become objects."""
