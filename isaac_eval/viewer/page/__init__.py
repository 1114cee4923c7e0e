"""What the browser shows around the scene: the header, the charts and the controls."""
