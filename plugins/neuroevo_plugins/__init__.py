"""The built-in plugins. They use only the public names of `neuroevo`."""
