// Rows as a table, and a query's result as one that can be downloaded.

import { save } from "../content.js";
import { h, icon } from "../dom.js";
import { button } from "../parts.js";
import { t } from "../words.js";

/** @import { Json } from "../api.js" */

const SHOWN_ROWS = 200;

/** @param {unknown} value */
function textOf(value) {
  return typeof value === "string" ? value : value === null ? "" : JSON.stringify(value);
}

/** @param {unknown[][]} rows @param {unknown[]} [columns] */
export function cellTable(rows, columns) {
  const width = Math.max(0, ...rows.map((cells) => cells.length));
  /** @type {(tag: string) => (cells: unknown[]) => HTMLElement} */
  const row = (tag) => (cells) =>
    h(
      "tr",
      Array.from({ length: width }, (_, index) => h(tag, textOf(cells[index] ?? null))),
    );
  const table = h("table.cells", columns && row("th")(columns), rows.map(row("td")));
  return h("div.scroll", { tabindex: 0 }, table);
}

/** A structured result as a table, if it has `columns` and `rows`. @param {Json} structured */
export function resultTable(structured) {
  const { columns, rows, truncated } = structured ?? {};
  if (![columns, rows].every(Array.isArray) || !rows.length || !rows.every(Array.isArray))
    return null;
  const download = () => save("table.csv", csv([columns, ...rows]));
  const size = truncated ? t("Only the first {0} rows", rows.length) : t("Rows: {0}", rows.length);
  return [
    cellTable(rows.slice(0, SHOWN_ROWS), columns),
    h("div.row", button([icon("download"), t("Download as CSV")], download), h("small", size)),
  ];
}

/**
 * With the mark by which Excel knows UTF-8, and with no text that it would run as a formula.
 * @param {unknown[][]} rows
 */
function csv(rows) {
  /** @param {unknown} value */
  const cell = (value) => {
    const text = textOf(value);
    const isFormula = /^\s*[-=+@]/.test(text) && Number.isNaN(Number(text));
    return `"${isFormula ? "'" : ""}${text.replaceAll('"', '""')}"`;
  };
  return `\ufeff${rows.map((row) => `${row.map(cell).join(",")}\r\n`).join("")}`;
}
