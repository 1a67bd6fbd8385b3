"""`rank`: any number of tools in one order."""
