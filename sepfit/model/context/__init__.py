"""Learners of the nuisance functions, such as E[price | x], and of the context effect g."""
