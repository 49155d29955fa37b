"""The formats that specs come in, and how requirements are found in each."""
