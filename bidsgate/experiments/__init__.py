"""The built-in experiments. Each is found through an entry point, as a plug-in is."""
