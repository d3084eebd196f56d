"""The chores between a crash and a report, all on the engine that pytest uses."""
