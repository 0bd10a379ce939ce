"""The tables, figures and output folders that all analyses share."""
