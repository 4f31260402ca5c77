"""What the screen shows, worked out with no widget in sight."""
