// SPDX-License-Identifier: BSD-3-Clause
// Buttons that save a plot's data and picture.

function download(name, blob) {
  const link = Object.assign(document.createElement('a'), {download: name, href: URL.createObjectURL(blob)});
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60e3);
}

// An apostrophe keeps a spreadsheet from taking a name for a formula.
function csvFile(rows) {
  const cell = value => typeof value !== 'string' ? known(value) ? value : ''
    : `"${value.replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"`;
  return new Blob(rows.map(row => `${row.map(cell).join(',')}\n`), {type: 'text/csv'});
}

// The plot of a card, under its title and over its legend, with the page's colours written out.
function svgFile(element, title) {
  const plotted = element.querySelector('svg'), {width, height} = plotted.getBoundingClientRect();
  const style = getComputedStyle(element);
  const resolve = colour => colour.replace(/var\((.*)\)/, (_, name) => style.getPropertyValue(name).trim());
  const sheet = shape(document.createDocumentFragment(), 'svg', {
    width: width + 20, height: height + 56, 'font-family': 'sans-serif', 'font-size': 11, fill: 'var(--soft)'});
  shape(sheet, 'rect', {width: '100%', height: '100%', fill: 'var(--card)'});
  shape(sheet, 'text', {x: 10, y: 18, 'font-size': 13, fill: 'var(--ink)'}, title);
  shape(sheet, 'g', {transform: 'translate(10 26)'}).append(...plotted.cloneNode(true).childNodes);
  const keys = shape(sheet, 'text', {x: 10, y: height + 46});
  for (const entry of element.querySelectorAll('.legend span')) {
    const swatch = entry.querySelector('i');
    if (swatch) shape(keys, 'tspan', {fill: swatch.style.background}, '■ ');
    shape(keys, 'tspan', {}, `${entry.textContent}\u2003`);
  }
  for (const part of [sheet, ...sheet.querySelectorAll('*')])
    for (const paint of ['fill', 'stroke'].filter(paint => part.hasAttribute(paint)))
      part.setAttribute(paint, resolve(part.getAttribute(paint)));
  // XML has no way to write most control characters.
  const text = new XMLSerializer().serializeToString(sheet).replace(/[\0-\x1f\ufffe\uffff]/g, ' ');
  return new Blob([text], {type: 'image/svg+xml'});
}

// Each of `makers` is named for a kind of file, and takes the plot's title.
function offerFiles(element, makers) {
  const heading = element.querySelector('h3');
  element.querySelector('.save')?.remove();
  const buttons = add(element, 'div', 'save');
  for (const [kind, make] of Object.entries(makers)) {
    const button = add(buttons, 'button', '', kind.toUpperCase());
    button.title = kind === 'csv' ? 'Save the data' : 'Save the picture';
    button.onclick = async () => {
      const title = [heading.textContent, element.dataset.subject].filter(Boolean).join(': ');
      download(`${title.toLowerCase().replace(/[^a-z0-9]+/g, '-')}.${kind}`, await make(title));
    };
  }
}
