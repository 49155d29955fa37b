"""Private. The verdict on a pull request, and its ways onto GitHub."""
