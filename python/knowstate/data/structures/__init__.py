"""Knowledge structures."""
