"""Changes to scans that several experiments make. They draw a plan, and apply it in memory."""
