// Reads the page as the tests need it.

export function parameter(page, key) {
  return new URLSearchParams(new URL(page.url()).hash.slice(1)).get(key);
}

/** The exact amount behind a rounded one. */
export async function valueOf(page, selector) {
  return Number(await page.getAttribute(selector, "data-value"));
}

/** The amounts inside an element, by another of their data attributes. */
export function valuesBy(page, selector, key) {
  const read = (elements, name) =>
    Object.fromEntries(elements.map(({ dataset }) => [dataset[name], Number(dataset.value)]));
  return page.$$eval(`${selector} [data-${key}]`, read, key);
}

/** Each row's name, then its amounts. */
export function tableRows(page, selector) {
  return page.$$eval(`${selector} tbody tr`, (rows) =>
    rows.map((row) => [
      row.querySelector(".frame").textContent,
      ...[...row.querySelectorAll(".cost")].map((cell) => Number(cell.dataset.value)),
    ]),
  );
}
