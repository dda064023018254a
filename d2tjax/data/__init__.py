"""From files and corpora to examples, token ids and batches."""
