"""Code that runs inside an agent's sandbox. It uses only the standard library."""
