"""What the fits of both models share."""
