"""`--add-layers`: annotations for a data-bin that the user has already."""
