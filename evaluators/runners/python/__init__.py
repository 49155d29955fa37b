"""What the runners for pytest and for unittest share."""
