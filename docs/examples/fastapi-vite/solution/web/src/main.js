const form = document.querySelector("form");

async function showBooks() {
  const books = await (await fetch("/api/books")).json();
  const entry = (book) => Object.assign(document.createElement("li"), { textContent: book.title });
  document.querySelector("ul").replaceChildren(...books.map(entry));
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const answer = await fetch("/api/books", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ title: form.elements.title.value }),
  });
  document.querySelector("[role=alert]").textContent = answer.ok ? "" : (await answer.json()).detail;
  if (answer.ok) form.reset();
  await showBooks();
});

showBooks();
