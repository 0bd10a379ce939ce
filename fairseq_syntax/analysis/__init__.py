"""Analyses of translations and models, with their tables, figures and reports."""
