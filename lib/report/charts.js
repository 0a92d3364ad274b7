// SPDX-License-Identifier: BSD-3-Clause
// Elements, tables and plots. Text reaches the page only as text nodes.
'use strict';

const COLOURS = ['blue', 'orange', 'green', 'violet', 'red', 'soft'].map(name => `var(--${name})`);
const [BLUE, ORANGE, GREEN, VIOLET, RED, GREY] = COLOURS;
const TABLE_ROWS_MAX = 2000;
const known = value => value !== null && value !== undefined && Number.isFinite(value);
const least = values => values.reduce((a, b) => Math.min(a, b), Infinity);
const most = values => values.reduce((a, b) => Math.max(a, b), -Infinity);
const byName = new Intl.Collator('en', {numeric: true}).compare;

function quantile(values, share) {
  const sorted = Float64Array.from(values.filter(known)).sort();
  return sorted[Math.min(Math.floor(share * sorted.length), sorted.length - 1)];
}

function add(parent, tag, className, text) {
  const element = parent.appendChild(document.createElement(tag));
  if (className) element.className = className;
  if (text !== undefined) element.textContent = text;
  return element;
}

function shape(parent, tag, attributes, text) {
  const element = parent.appendChild(document.createElementNS('http://www.w3.org/2000/svg', tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text !== undefined) element.textContent = text;
  return element;
}

function duration(ns, digits = 3) {
  if (!known(ns)) return '–';
  const [size, unit] = [[1e9, 's'], [1e6, 'ms'], [1e3, 'µs']].find(([size]) => Math.abs(ns) >= size)
    ?? [1, 'ns'];
  return ns === 0 ? '0' : `${+(ns / size).toPrecision(digits)} ${unit}`;
}

const plain = (value, digits = 10) =>
  known(value) ? value.toLocaleString('en', {maximumSignificantDigits: digits}) : '–';
const percent = ratio => known(ratio) ? `${plain(100 * ratio, 3)}%` : '–';

function card(parent, title, caption, subject = '') {
  const element = add(parent, 'div', 'card');
  element.dataset.subject = subject;
  add(element, 'h3', '', title);
  add(element, 'p', '', caption);
  return element;
}

function legend(parent, entries) {
  const line = add(parent, 'p', 'legend');
  for (const {name, colour} of entries) {
    const entry = add(line, 'span');
    add(entry, 'i').style.background = colour;
    entry.append(name);
  }
  return line;
}

// Each column is [title, row => text, class or row => class].
function table(parent, columns, rows, pick) {
  const element = add(add(parent, 'div', 'scroll'), 'table', pick && 'pick');
  const head = add(add(element, 'thead'), 'tr'), body = add(element, 'tbody');
  for (const [title, , style] of columns) add(head, 'th', style === 'number' && style, title);
  for (const row of rows.slice(0, TABLE_ROWS_MAX)) {
    const line = add(body, 'tr');
    for (const [, text, style] of columns)
      add(line, 'td', style instanceof Function ? style(row) : style, text(row));
    if (pick) line.onclick = () => pick(row);
  }
  if (rows.length > TABLE_ROWS_MAX) add(parent, 'p', '', `and ${rows.length - TABLE_ROWS_MAX} more`);
}

function multiples(step, from, to) {
  const first = Math.ceil(from / step);
  return Array.from({length: Math.min(Math.floor(to / step) - first + 1, 40)},
                    (_, i) => (first + i) * step + 0);
}

function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find(factor => factor * power >= rough * 0.999);
}

// An axis has its ends, `ticks(count)`, `label(tick)` and maybe a `scale`.
function linearAxis(values, label) {
  let from = least(values.filter(known)), to = most(values.filter(known));
  const margin = 0.06 * (to - from) || Math.abs(to) * 0.05 || 1;
  if (from !== 0) from -= margin;
  to += margin;
  return {from, to, label, ticks: count => multiples(roundStep((to - from) / count), from, to)};
}

function logAxis(values, label) {
  const low = Math.floor(Math.log10(least(values)));
  const high = Math.max(Math.ceil(Math.log10(most(values))), low + 1);
  return {from: 10 ** low, to: 10 ** high, label, scale: Math.log10,
          ticks: count => multiples(Math.ceil((high - low) / count), low, high).map(n => 10 ** n)};
}

// Linear as far as the floors scatter and logarithmic beyond, so that it shows them and the whole tail.
function floorAxis(values, floors) {
  const floor = quantile(floors, 0.5), scatter = quantile(floors.map(ns => Math.abs(ns - floor)), 0.5);
  const distances = values.filter(known).map(value => value - floor), reach = Math.max(most(distances), 100);
  const unit = 10 ** Math.round(Math.log10(Math.max(3 * scatter, reach / 1e4, 10)));
  const from = floor + 1.3 * Math.min(least(distances), -unit / 2), to = floor + 1.3 * reach;
  const steps = Array.from({length: 6}, (_, n) => unit * 10 ** n);
  return {
    from, to, scale: value => Math.asinh((value - floor) / unit),
    ticks: () => [...steps.map(step => floor - step), floor, ...steps.map(step => floor + step)]
      .filter(tick => tick >= from && tick <= to),
    label: tick => tick === floor ? duration(floor, 5) : `${tick > floor ? '+' : ''}${duration(tick - floor)}`,
  };
}

// The plot's data. An axis names its `column`, and may `convert` its values for that.
function plotRows(x, y, {bands, dots, lines}) {
  const rows = (points, name, column) => points.filter(point => known(point[column]))
    .map(point => [name, x.convert?.(point[0]) ?? point[0], point[column]]);
  return [
    ['series', x.column, y.column],
    ...[...lines, ...dots].filter(series => !series.repeats)
      .flatMap(series => rows(series.points, series.name ?? series.key ?? '', 1)),
    ...bands.flatMap(({points}) => [...rows(points, 'lower bound', 1), ...rows(points, 'upper bound', 2)])];
}

// `lines` are {points: [[x, y]]}, `bands` {points: [[x, lo, hi]]}, and `dots` like lines. A series
// with a `name` is in the legend; a `key` names it in the saved data alone.
function plot(parent, x, y, {bands = [], dots = [], lines = []}) {
  const svg = shape(parent, 'svg', {role: 'img', 'aria-label': parent.firstChild.textContent});
  const yTicks = y.ticks(5), {width, height} = svg.getBoundingClientRect();
  const left = 12 + 6.6 * most(yTicks.map(tick => y.label(tick).length));
  const right = width - 14, top = 8, bottom = height - 20;
  const placer = ({from, to, scale = value => value}, start, end) => value =>
    +(start + (end - start) * (scale(value) - scale(from)) / (scale(to) - scale(from))).toFixed(1);
  const px = placer(x, left, right), py = placer(y, bottom, top);
  for (const tick of yTicks) {
    shape(svg, 'path', {d: `M${left} ${py(tick)}H${right}`, stroke: 'var(--rule)'});
    shape(svg, 'text', {x: left - 6, y: py(tick) + 4, 'text-anchor': 'end'}, y.label(tick));
  }
  for (const tick of x.ticks(Math.max((right - left) / 75, 2))) {
    shape(svg, 'path', {d: `M${px(tick)} ${top}V${bottom}`, stroke: 'var(--rule)'});
    shape(svg, 'text', {x: Math.min(px(tick), width - 3.4 * x.label(tick).length), y: height - 5,
                        'text-anchor': 'middle'}, x.label(tick));
  }
  const trace = (points, column) => points.map(p => `${px(p[0])} ${py(p[column])}`).join('L');
  const spots = points => points.map(p => `M${px(p[0])} ${py(p[1])}h0`).join('');
  const runs = points => x.scale ? [points] : unbrokenRuns(points);
  const pen = {fill: 'none', 'stroke-linecap': 'round', 'stroke-linejoin': 'round'};
  const area = shape(svg, 'svg', {x: 0, y: top - 2, width, height: bottom - top + 4,
                                  viewBox: `0 ${top - 2} ${width} ${bottom - top + 4}`});
  for (const {points, colour} of bands)
    shape(area, 'path', {
      class: 'band', fill: colour, stroke: colour, opacity: 0.2,
      d: runs(points).map(run => `M${trace(run, 1)}L${trace(run.reverse(), 2)}Z`).join('')});
  for (const {points, colour, size = 2.5} of dots)
    shape(area, 'path', {
      ...pen, class: 'dots', stroke: colour, 'stroke-width': size, opacity: 0.55,
      d: spots(points.filter(p => known(p[1]) && p[1] >= y.from && p[1] <= y.to))});
  for (const {points, colour, faint} of lines)
    shape(area, 'path', {
      ...pen, class: 'line', stroke: colour, 'stroke-width': faint ? 1 : 1.8,
      opacity: faint ? 0.3 : 1, d: runs(points).map(run => `M${trace(run, 1)}h0`).join('')});
  legend(parent, [...lines, ...bands, ...dots].filter(series => series.name));
  offerFiles(parent, {csv: () => csvFile(plotRows(x, y, {bands, dots, lines})),
                      svg: title => svgFile(parent, title)});
}

// A line stops where a value is missing, or the time jumps.
function unbrokenRuns(points) {
  const usualStep = quantile(points.slice(1).map((point, i) => point[0] - points[i][0]), 0.5);
  const runs = [[]];
  points.forEach((point, i) => {
    if (!point.every(known) || point[0] - points[i - 1]?.[0] > 3 * usualStep) runs.push([]);
    if (point.every(known)) runs.at(-1).push(point);
  });
  return runs.filter(run => run.length);
}

const HEAT = [[253, 244, 196], [150, 213, 176], [56, 165, 192], [34, 88, 165], [16, 28, 88]];
const HEAT_STATES = {dead: '#d1242f', lossy: '#f0883e', mtu: '#8a5a2b', slow: '#b04ec9',
                     low_bandwidth: '#c2185b', untested: '#9aa4b1', unmeasured: '#9aa4b1', unrouted: '#cfd5dd'};

function heatColour(share) {
  const at = Math.min(Math.max(share || 0, 0), 1) * (HEAT.length - 1);
  const i = Math.min(Math.floor(at), HEAT.length - 2);
  return `rgb(${HEAT[i].map((part, k) => Math.round(part + (HEAT[i + 1][k] - part) * (at - i)))})`;
}

// Each cell is {row, column, value, state}; rows and columns are places in `names`.
function heatMap(parent, names, cells, {side, describe, pick}) {
  const canvas = add(parent, 'canvas'), pen = canvas.getContext('2d');
  const width = parent.clientWidth - 28, ink = getComputedStyle(parent.querySelector('p')).color;
  pen.font = '11px system-ui, sans-serif';
  const left = Math.min(most(names.map(name => pen.measureText(name).width)) + 8, width / 3);
  const across = (width - left) / names.length, down = Math.min(side / names.length, 60);
  const height = down * names.length + 18, gap = Math.min(across, down) > 8 ? 1 : 0;
  Object.assign(canvas, {width: width * devicePixelRatio, height: height * devicePixelRatio});
  Object.assign(canvas.style, {width: `${width}px`, height: `${height}px`});
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = '11px system-ui, sans-serif';
  pen.fillStyle = getComputedStyle(parent).backgroundColor;
  pen.fillRect(0, 0, width, height);
  pen.fillStyle = '#8882';
  pen.fillRect(left, 0, width - left - gap, height - 18 - gap);

  const flagged = cell => Object.hasOwn(HEAT_STATES, cell.state);
  const values = cells.filter(cell => !flagged(cell) && cell.value > 0).map(cell => cell.value);
  // The scale spans a factor of two at least, so that noise does not look like structure.
  const low = least(values), high = Math.max(most(values), 2 * low);
  const share = value => Math.log(value / low) / Math.log(high / low);
  const drawOrder = [...cells.filter(cell => !flagged(cell)), ...cells.filter(flagged)];
  for (const cell of drawOrder) {
    const x = left + cell.column * across, y = cell.row * down;
    pen.fillStyle = flagged(cell) ? HEAT_STATES[cell.state] : heatColour(share(cell.value));
    pen.fillRect(x, y, Math.max(across - gap, 1.5), Math.max(down - gap, 1.5));
    if (across < 52 || down < 16) continue;
    pen.fillStyle = flagged(cell) || share(cell.value) > 0.55 ? '#fff' : '#1b2330';
    pen.textAlign = 'center';
    pen.fillText(known(cell.value) ? duration(cell.value) : cell.state, x + across / 2,
                 y + down / 2 + 4, across - 4);
  }
  pen.fillStyle = ink;
  names.forEach((name, i) => {
    const every = Math.ceil((left + 6) / across);
    pen.textAlign = 'right';
    if (i % Math.ceil(14 / down) === 0)
      pen.fillText(name, left - 6, Math.max((i + 0.5) * down + 4, 9), left - 6);
    pen.textAlign = every > 1 ? 'left' : 'center';
    if (i % every === 0 && i + every <= names.length)
      pen.fillText(name, left + (every > 1 ? i : i + 0.5) * across, height - 4, left);
  });
  const states = new Set(cells.filter(flagged).map(cell => cell.state));
  legend(parent, [
    ...(values.length ? [0, 0.5, 1] : []).map(
      at => ({name: duration(low * (high / low) ** at), colour: heatColour(at)})),
    ...[...states].map(state => ({name: state, colour: HEAT_STATES[state]}))]);

  offerFiles(parent, {
    csv: () => csvFile([['from', 'to', 'state', 'rtt_ns'],
                        ...cells.map(cell => [names[cell.row], names[cell.column], cell.state, cell.value])]),
    png: () => new Promise(done => canvas.toBlob(done))});

  const byPlace = new Map(drawOrder.map(cell => [cell.row * names.length + cell.column, cell]));
  const under = ({offsetX, offsetY}) => offsetX >= left && byPlace.get(
    Math.floor(offsetY / down) * names.length + Math.floor((offsetX - left) / across));
  canvas.onmousemove = event => canvas.title = under(event) ? describe(under(event)) : '';
  canvas.onclick = event => pick && under(event) && pick(under(event));
}
