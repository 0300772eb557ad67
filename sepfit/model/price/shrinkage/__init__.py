"""The hierarchical model that shrinks the slopes of items toward those of their groups."""
