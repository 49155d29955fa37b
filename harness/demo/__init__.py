"""Private. The bundled web app, its spec, and the replies that the demo replays."""
