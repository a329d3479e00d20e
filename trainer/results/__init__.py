"""What a finished run leaves in its folder."""
