"""Does the work of the subcommands. Each tool is a module or package of its own, and none imports another."""
