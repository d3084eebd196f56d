"""Works out what a log says: the lines that identify the failure, its class of fault, and a signature for it."""
