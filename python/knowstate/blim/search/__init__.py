"""Learning a structure from the answers, or mending a given one."""
