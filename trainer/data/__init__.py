"""Reads a dataset into rows of one form. It imports no PyTorch, so that a bad file is refused quickly."""
