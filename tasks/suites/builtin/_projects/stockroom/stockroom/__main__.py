import argparse

from . import create_app, demo

parser = argparse.ArgumentParser(prog="stockroom", description="Serve the API.")
parser.add_argument("--port", type=int, default=8000)
parser.add_argument("--data", default="instance", help="folder of the database")
parser.add_argument("--demo", action="store_true", help="fill an empty database with examples")
arguments = parser.parse_args()

app = create_app(arguments.data)
if arguments.demo:
    demo.fill(app)
app.run("127.0.0.1", arguments.port)
