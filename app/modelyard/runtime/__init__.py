"""What a server process is made of: its connections, threads and limits."""
