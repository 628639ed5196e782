"""First-order methods: the course's descent, and mini-batches that choose their own step."""
