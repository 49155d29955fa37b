"""Private. Scripts that run inside a sandbox. They import nothing of ours."""
