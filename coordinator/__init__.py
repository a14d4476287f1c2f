"""The server: who is there, the rounds, and the server's half of the task that they carry."""
