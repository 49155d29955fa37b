version: 1
title: Articles
requirements:
  R1: A user who has logged in can write an article, and it is kept.
  R2: Another user may not edit it.
flows:
  two-users:
    - {request: POST /api/users, json: {username: ada, password: one}, status: 201}
    - {request: POST /api/users, json: {username: bob, password: two}, status: 201}
  ada-writes:
    - {request: POST /api/tokens, json: {username: ada, password: one}, capture: {ada: $.token}}
    - request: POST /api/articles
      headers: {Authorization: Token $ada}
      json: {title: Engines}
      status: 201
      capture: {id: $.id}
tasks:
  - key: articles
    goal: >
      Let users write articles. The API takes a token at POST /api/articles and at GET and
      PUT /api/articles/ID. The pages are /articles/new/, /articles/ID/ and /articles/ID/edit/.
    checklist:
      - key: migrations
        text: Each model has its migration
        guard: true
        command: {run: python manage.py makemigrations --check --dry-run}
      - key: is-kept
        text: An article is still there after a restart
        covers: [R1]
        given: [two-users, ada-writes]
        http:
          - restart: app
          - request: GET /api/articles/$id
            status: 200
            expect_json: {$.title: Engines, $.author: ada}
      - key: only-the-author
        text: Only its author can edit an article through the API
        covers: [R2]
        given: [two-users, ada-writes]
        http:
          - {request: POST /api/tokens, json: {username: bob, password: two}, capture: {bob: $.token}}
          - request: PUT /api/articles/$id
            headers: {Authorization: Token $bob}
            json: {title: Mine now}
            status: 403
          - {request: GET /api/articles/$id, expect_json: {$.title: Engines}}
          - request: PUT /api/articles/$id
            headers: {Authorization: Token $ada}
            json: {title: Looms}
            expect_json: {$.title: Looms}
      - key: two-browsers
        text: In the browser, the author is offered Edit and another user is refused
        covers: [R1, R2]
        given: [two-users]
        browser:
          - goto: /articles/new/
          - fill: {label: "Username:", value: ada}
          - fill: {label: "Password:", value: one}
          - click: {role: button, name: Log in}
          - fill: {label: "Title:", value: Engines}
          - click: {role: button, name: Save}
          - expect: {url: /articles/1/}
          - expect: {role: link, name: Edit, visible: true}
          - session: bob
          - goto: /login/?next=/articles/1/
          - fill: {label: "Username:", value: bob}
          - fill: {label: "Password:", value: two}
          - click: {role: button, name: Log in}
          - expect: {role: heading, equals: Engines}
          - expect: {role: link, name: Edit, visible: false}
          - {request: GET /articles/1/edit/, status: 403}
