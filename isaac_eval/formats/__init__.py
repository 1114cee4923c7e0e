"""Other tools' files, read as data within stated limits: checkpoints, YAML, XML, meshes and training curves."""
