"""What the tests share: runners for the commands, corpora, and staged accidents."""
