version: 1
title: Reading list
requirements:
  R1: The back end is FastAPI, and the front end is made with Vite.
  R2: A title that is added appears in the list, and survives a restart of the server.
  R3: An empty title is refused with a message.
settings:
  node: "22"
  setup: [npm ci --prefix web]
  setup_inputs: [web/package*.json]
  build: npm run build --prefix web
app:
  start: uvicorn reading:app --port $PORT
tasks:
  - key: reading-list
    goal: >
      Build the reading list. reading.py holds the FastAPI `app`, which has GET and POST /api/books
      and serves web/dist. web/ is a Vite project with a `build` script. Its page has a field
      labelled Title, a button Add, a list of titles, and an alert that says "A title is required."
    checklist:
      - key: stack
        text: FastAPI serves what Vite built
        covers: [R1]
        http:
          - {request: GET /openapi.json, status: 200, body_contains: /api/books}
          - {request: GET /, status: 200, body_contains: /assets/index-}
      - key: adds-a-book
        text: An added book is listed, also after a restart
        covers: [R2]
        browser:
          - goto: /
          - fill: {label: Title, value: Middlemarch}
          - click: {role: button, name: Add}
          - expect: {role: listitem, equals: Middlemarch}
          - restart: app
          - reload
          - expect: {role: listitem, equals: Middlemarch}
      - key: empty-title
        text: An empty title is refused
        covers: [R3]
        browser:
          - goto: /
          - click: {role: button, name: Add}
          - expect: {role: alert, equals: A title is required.}
          - expect: {role: listitem, count: 0}
