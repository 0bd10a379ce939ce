"""The subcommands that score translations and parses."""
