const all = document.querySelector("#select-all");
const rows = [...document.querySelectorAll("input[name=ticket]")];

function refresh() {
  const count = rows.filter((row) => row.checked).length;
  document.querySelector("[data-testid=selected]").textContent = `${count} selected`;
  for (const button of document.querySelectorAll("#bulk button")) button.disabled = count === 0;
}

all.addEventListener("change", () => {
  for (const row of rows) row.checked = all.checked;
  refresh();
});
for (const row of rows) row.addEventListener("change", refresh);
window.addEventListener("pageshow", refresh);
