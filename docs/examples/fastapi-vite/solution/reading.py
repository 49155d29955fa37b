import sqlite3
from contextlib import closing

from fastapi import FastAPI, HTTPException
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel

app = FastAPI()


class Book(BaseModel):
    title: str


def query(statement: str, *values: str) -> list[tuple[str]]:
    with closing(sqlite3.connect("books.sqlite3")) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS books (title TEXT NOT NULL)")
        return database.execute(statement, values).fetchall()


@app.get("/api/books")
def list_books() -> list[Book]:
    return [Book(title=title) for (title,) in query("SELECT title FROM books ORDER BY rowid")]


@app.post("/api/books", status_code=201)
def add_book(book: Book) -> Book:
    if not book.title.strip():
        raise HTTPException(422, "A title is required.")
    query("INSERT INTO books VALUES (?)", book.title)
    return book


app.mount("/", StaticFiles(directory="web/dist", html=True))
