"""Reads other tools' file formats as plain data, within stated limits. A file that is not sound raises ValueError."""
