"""The ways to make a sandbox: Docker, bubblewrap, or no isolation at all."""
