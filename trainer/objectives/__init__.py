"""What a run learns from its rows: how they become examples, and which of TRL's trainers takes them."""
