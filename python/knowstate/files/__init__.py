"""What the tables that users bring mean, and the format of saved models."""
