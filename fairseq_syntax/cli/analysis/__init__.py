"""The subcommands that compare systems and look into models."""
