"""Scores for translations and for trees. Only quality estimation needs torch."""
