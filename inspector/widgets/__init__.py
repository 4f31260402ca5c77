"""The parts of the main screen. Each draws what it is given, and tells the screen when the user moves in it."""
