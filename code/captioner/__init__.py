"""Image captioning that trains in minutes on a laptop CPU."""
