"""The command line and the terminal UI. It imports `translator`, never the reverse."""
