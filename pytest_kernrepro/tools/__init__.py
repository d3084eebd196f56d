"""Does the work of the subcommands. Each tool has a room of its own, and none imports another."""
