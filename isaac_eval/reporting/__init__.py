"""Outputs that take plain data: console, TensorBoard, video, USD and the report."""
