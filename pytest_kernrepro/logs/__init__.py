"""Works out what a log says: its telling lines, its class of fault, and a signature for it."""
