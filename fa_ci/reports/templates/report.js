// The tests are data, and only the first matches become rows: a page of 50,000 rows would take seconds to lay out.
const MOST_ROWS = 200;
for (const box of document.querySelectorAll(".tests")) {
  const [data, input, count, table] = ["script", "input", "span", "table"].map((name) => box.querySelector(name));
  const tests = JSON.parse(data.textContent);
  const texts = tests.map(([status, suite, id, , message]) => `${status} ${suite} ${id} ${message}`.toLowerCase());
  const show = () => {
    const words = input.value.toLowerCase().split(/\s+/);
    const found = tests.filter((_, at) => words.every((word) => texts[at].includes(word)));
    table.replaceChildren();
    for (const [status, suite, id, seconds, message] of found.slice(0, MOST_ROWS)) {
      const row = table.insertRow();
      for (const text of [status, suite, id, `${seconds}\u00a0s`, message]) row.insertCell().textContent = text;
      row.cells[0].className = status.split(" ")[0];
      row.cells[3].className = "number";
    }
    count.textContent = `showing ${Math.min(found.length, MOST_ROWS)} of ${found.length.toLocaleString("en")}`;
  };
  input.addEventListener("input", show);
  show();
}
