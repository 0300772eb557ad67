"""Cross effects: substitution, product lines and the post-promotion dip."""
