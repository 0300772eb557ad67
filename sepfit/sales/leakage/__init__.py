"""Detection of columns that must be excluded from the model."""
