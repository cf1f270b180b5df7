"""What a discovered model says of itself."""
