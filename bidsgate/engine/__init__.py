"""The two levels, launches, the gate and comparisons, for whatever experiments are installed."""
