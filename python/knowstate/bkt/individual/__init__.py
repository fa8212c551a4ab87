"""Individual tracing: ability, item difficulty and spacing move each skill's rates."""
