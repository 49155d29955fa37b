"""`proofmill demo`: a small web app, its spec, and the replies that are replayed to build it."""
