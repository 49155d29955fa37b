"""The spec: the formats that it comes in, and how requirements are found in each."""
