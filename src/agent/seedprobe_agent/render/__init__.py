"""Renderers that have no command line of their own, and that the agent calls itself."""
