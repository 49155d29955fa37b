"""A small web app, on the standard library alone. Tests copy this file into a repository."""

import json
import os
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

NOTES = Path("notes.txt")
PAGE = """<!doctype html><title>Site</title>
<link rel=stylesheet href="http://fonts.invalid/font.css"><img src=/missing.png alt="">
<h1 style="text-transform: uppercase">Hello   there</h1>
<label>Name <input id=name placeholder="Your  name" autofocus></label>
<label>Size <select><option value=s>Small<option value=l>Large</select></label>
<label>Note <textarea>Old</textarea></label>
<label><input type=checkbox> Agree</label>
<button onclick="if (confirm('Sure?')) out.textContent = 'Deleted'">Delete</button>
<button onclick="setTimeout(() => out.textContent = 'Late', 700)">Soon</button>
<button onclick="fetch('/slow').then(() => out.textContent = 'Leaked')">Load</button>
<button onclick="explode()">Throw</button> <button onclick="fetch('/crash')">Crash</button>
<button onclick="fetch('/notes', {method: 'POST', body: '{&quot;note&quot;: &quot;slow&quot;}'})">
Save</button>
<p id=out role=status data-testid=out></p><p hidden>Secret</p>
<ul><li>Tea <button>Remove</button>
<li>Mug <button onclick="this.parentNode.remove()">Remove</button>
<li hidden>Pot</ul><a href="/?tab=2#end">Next</a>"""


class Handler(BaseHTTPRequestHandler):
    def answer(self, status, body="", **headers):
        self.send_response(status)
        for name, value in ({"Content_Type": "text/html"} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        path = self.path.partition("?")[0]
        if path == "/slow":
            time.sleep(0.4)
        if path == "/me":
            notes = NOTES.read_text().split() if NOTES.exists() else []
            seen = {"cookie": self.headers["Cookie"], "token": self.headers["Authorization"]}
            return self.answer(200, json.dumps({**seen, "notes": notes, "admin": False}))
        status = {"/": 200, "/slow": 200, "/crash": 500}.get(path, 404)
        return self.answer(status, PAGE if path == "/" else "")

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        if self.path == "/login":
            return self.answer(303, '{"token": "t1"}', Set_Cookie=body, Location="/")
        time.sleep(0.4 if "slow" in body else 0)
        with NOTES.open("a") as notes:
            print(json.loads(body)["note"], file=notes)
        return self.answer(201, body)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
