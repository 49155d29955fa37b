"""Private. The parts of `Claude`: its connection, the wire format and what errors mean."""
