"""What the formats share: reading text, XML and numbers, checking a network, and writing one out."""
