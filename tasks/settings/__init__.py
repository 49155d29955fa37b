"""The settings: their models, and the layers from which they are merged."""
