"""Real servers for tests, each a child process on loopback with its data in a folder of its own."""
