"""Loads a model and its tokenizer, and knows how families of models differ."""
