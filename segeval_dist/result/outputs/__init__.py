"""The folder of a run's outputs, in which people keep their own files too."""
