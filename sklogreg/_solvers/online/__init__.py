"""Learning from a stream of chunks with no learning rate."""
