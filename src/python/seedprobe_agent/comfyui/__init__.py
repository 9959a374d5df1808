"""What the agent does only within ComfyUI."""
