// A layout's bits, drawn to scale.

import { box, element, withProperty } from "./dom.js";

const WORD_BITS = 64;
const ROWS_MAX = 12;
const COLOURS = 8;

/**
 * Each stored field's first bit and its width. Fields follow each other without padding.
 * @param {Layout} layout
 */
export function spansOf(layout) {
  const flags = (layout.flags ?? []).map((name) => ({ name, type: "u1", len: null }));
  let start = 0;
  return (layout.fields?.filter((field) => !field.sum) ?? flags).map(({ name, type, len }) => {
    const bits = Number(type.slice(1)) * (len ?? 1);
    start += bits;
    return { name, type: len === null ? type : `${type} × ${len}`, start: start - bits, bits };
  });
}

/** @param {Layout} layout */
export function bitMap(layout) {
  const spans = spansOf(layout);
  const total = spans.reduce((sum, { bits }) => sum + bits, 0);
  // A flag's name needs room, so a mask has a byte to a row.
  const unit = layout.flags ? 8 : WORD_BITS;
  const rowBits = unit * Math.ceil(total / unit / ROWS_MAX);

  const rows = [];
  for (let first = 0; first < total; first += rowBits) {
    const pieces = spans.map(({ name, type, start, bits }, position) => {
      const width = Math.min(start + bits, first + rowBits) - Math.max(start, first);
      if (width <= 0) return null;
      const title = `${name}: ${type}, bits ${start} to ${start + bits - 1}`;
      const piece = element(
        "div",
        { class: "piece", title },
        element("b", {}, name),
        layout.fields && type,
      );
      return withProperty(
        withProperty(piece, "share", width / rowBits),
        "colour",
        position % COLOURS,
      );
    });
    rows.push(box("offset", String(first)), box("pieces", pieces));
  }
  return element("div", { class: "bit-map", role: "img", "aria-label": `${total} bits` }, rows);
}
