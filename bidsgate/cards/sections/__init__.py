"""One module for each experiment, with its `SECTION`."""
