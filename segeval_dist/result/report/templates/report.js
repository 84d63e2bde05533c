for (const table of document.querySelectorAll("table.sortable")) {
  const headers = [...table.tHead.rows[0].cells];
  headers.forEach((header, at) => {
    const sort = () => {
      const sign = header.ariaSort === "ascending" ? -1 : 1;
      const order = new Intl.Collator(undefined, { numeric: true });
      const compare = (first, second) => {
        const [a, b] = [first, second].map((row) => row.cells[at].textContent);
        if (header.classList.contains("text")) return sign * order.compare(a, b);
        // An undefined score goes last, either way.
        return isNaN(a) || isNaN(b) ? isNaN(a) - isNaN(b) : sign * (a - b);
      };
      table.tBodies[0].append(...[...table.tBodies[0].rows].sort(compare));
      for (const other of headers) other.ariaSort = null;
      header.ariaSort = sign > 0 ? "ascending" : "descending";
    };
    header.tabIndex = 0;
    header.addEventListener("click", sort);
    header.addEventListener("keydown", (event) => event.key === "Enter" && sort());
  });
}
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((own) => (own.open = true)));
