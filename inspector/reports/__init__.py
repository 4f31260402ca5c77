"""The files that leave the inspector: pictures of the screen, and bug reports."""
