// SPDX-License-Identifier: BSD-3-Clause
// The page's sections, from the data that report.c embeds. Times are in milliseconds.
const data = JSON.parse(document.getElementById('data').textContent);
const main = add(document.body, 'main');
const trends = [...data.clocks, ...data.edges, ...data.loads].map(series => series.trend)
  .filter(trend => trend?.t.length);
if (data.wall) moveToWallClock(data.wall.trend);
const dotTimes = data.edges.filter(edge => edge.dots).flatMap(({dots}) =>
  dots.forward.filter((_, i) => i % 2 === 0).map(t => dots.t0 + t));
const instants = [...trends.flatMap(({t0, t}) => [t0 + least(t), t0 + most(t)]), ...dotTimes];
const datedEvents = data.events.filter(event => known(event.first));
const spanned = instants.length ? instants : datedEvents.flatMap(event => [event.first, event.last]);
const begin = least(spanned), end = Math.max(most(spanned), begin + 1);
// A recording's clocks count from some boot, so its times are shown from its start.
const isCalendar = begin > Date.UTC(2001, 0) && end < Date.UTC(2200, 0);
const chosen = {};
const GAPS_SHOWN = 4;

const port = (node, name) => name ? `${node} ${name}` : node;
const edgeName = edge => `${port(edge.src, edge.src_port)} → ${port(edge.dst, edge.dst_port)}`;
const lossOf = edge => edge.sent ? Math.min(edge.lost / 6 / edge.sent, 1) : null;
const sum = values => values.reduce((a, b) => a + b, 0);
const worst = (items, measure) => items.reduce((a, b) => measure(b) > measure(a) ? b : a);
const columns = (trend, ...names) =>
  trend.t.map((t, i) => [trend.t0 + t, ...names.map(name => trend[name][i])]);
const negated = points => points.map(([t, value]) => [t, known(value) ? -value : null]);

// Cluster time parts from the wall clock by about a second a day, and people go by the latter.
function moveToWallClock({t0, t, offset_ms: offsets}) {
  const wall = ms => {
    const next = t.findIndex(at => t0 + at >= ms);
    const nearest = next < 0 ? t.length - 1
      : next > 0 && ms - t0 - t[next - 1] < t0 + t[next] - ms ? next - 1 : next;
    return ms - offsets[nearest];
  };
  for (const trend of trends) {
    const start = wall(trend.t0);
    trend.t = trend.t.map(at => wall(trend.t0 + at) - start);
    trend.t0 = start;
  }
  for (const event of data.events.filter(event => known(event.first)))
    [event.first, event.last] = [wall(event.first), wall(event.last)];
}

function timeText(ms) {
  if (!known(ms)) return '';
  return isCalendar && Math.abs(ms) < 8e15 ? new Date(ms).toISOString().slice(0, 19).replace('T', ' ')
    : `${((ms - begin) / 1000).toFixed(1)} s`;
}

function timeAxis() {
  const steps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 21600, 43200];
  let step;
  return {
    from: begin, to: end,
    ticks(count) {
      const rough = (end - begin) / count;
      step = isCalendar ? 1000 * (steps.find(s => 1000 * s >= rough) ?? 86400 * Math.ceil(rough / 864e5))
        : roundStep(rough);
      return isCalendar ? multiples(step, begin, end)
        : multiples(step, 0, end - begin).map(tick => begin + tick);
    },
    label: ms => !isCalendar ? `${plain((ms - begin) / 1000, 6)} s`
      : timeText(ms).slice(...step >= 864e5 || step >= 36e5 && ms % 864e5 === 0 ? [5, 10]
        : [11, step >= 6e4 ? 16 : 19]),
  };
}

// A few wild values, such as those of a start, would flatten all the rest.
function withoutStrays(values) {
  const low = quantile(values, 0.05), high = quantile(values, 0.95), slack = 3 * (high - low);
  return values.filter(value => !slack || value >= low - slack && value <= high + slack);
}

// `range` has values that the axis must cover besides those of the lines and bands.
function timePlot(element, label, series, range = []) {
  const values = [...series.lines ?? [], ...series.bands ?? []]
    .flatMap(({points}) => points.flatMap(point => point.slice(1))).filter(known);
  const shown = series.trimmed ? withoutStrays(values) : values;
  const logarithmic = series.logarithmic && least(values) > 0;
  if (!values.length) return add(element, 'p', '', 'The records do not say.');
  plot(element, timeAxis(), (logarithmic ? logAxis : linearAxis)([...shown, ...range], label), series);
  if (shown.length < values.length)
    add(element.lastChild, 'span', 'warning',
        `cut off: it spans ${label(least(values), 3)} to ${label(most(values), 3)}`);
}

const durationTick = (ns, digits = 6) => duration(ns, digits);

// A section that shows one of `items` at a time. Returns what chooses one.
function section(id, title, {items, name, first, draw}) {
  const element = add(main, 'section'), header = add(element, 'header');
  element.id = id;
  add(header, 'h2', '', title);
  if (!items?.length) return {element};
  const menu = add(header, 'select'), plots = add(element, 'div', 'grid');
  menu.ariaLabel = title;
  for (const item of items) add(menu, 'option', '', name(item));
  const pick = item => {
    if (!items.includes(item)) return;
    chosen[id] = item;
    menu.selectedIndex = items.indexOf(item);
    plots.replaceChildren();
    draw(plots, item);
  };
  menu.onchange = () => pick(items[menu.selectedIndex]);
  pick(chosen[id] ?? first(items));
  return {element, pick};
}

function drawClock(grid, {trend}) {
  const offset = card(grid, 'Offset', 'From the reference, less its straight line');
  const interval = card(grid, 'Interval', 'How far the truth can be from the estimate');
  const drift = card(grid, 'Drift', 'Rate against the reference, in ppb');
  timePlot(offset, durationTick, {
    lines: [{points: columns(trend, 'offset'), colour: BLUE, name: 'estimate'}],
    bands: [{points: columns(trend, 'lo', 'hi'), colour: BLUE}], trimmed: true});
  timePlot(interval, durationTick, {
    bands: [{points: columns(trend, 'below', 'above').map(
      ([t, below, above]) => [t, known(below) ? -below : null, above]), colour: BLUE}],
    lines: [{points: columns(trend, 'above'), colour: BLUE, name: 'widest bounds'},
            {points: negated(columns(trend, 'below')), colour: BLUE}], trimmed: true});
  timePlot(drift, ppb => plain(ppb),
           {lines: [{points: columns(trend, 'drift'), colour: GREEN}], trimmed: true});
}

function drawAllan(element, picked) {
  element.querySelectorAll('svg, .legend').forEach(old => old.remove());
  const curve = clock => (clock.allan ?? []).filter(([tau, ppb]) => tau > 0 && ppb > 0)
    .map(([tau, ppb]) => [tau, ppb / 1e9]);
  const lines = [
    ...data.clocks.filter(clock => clock !== picked)
      .map(clock => ({points: curve(clock), colour: GREY, faint: true})),
    {points: curve(picked), colour: VIOLET, name: picked.node},
  ].filter(line => line.points.length);
  const points = lines.flatMap(line => line.points);
  if (!points.length) return add(element, 'p', 'legend', 'It needs six windows or more.');
  plot(element, logAxis(points.map(point => point[0]), tau => `${plain(tau)} s`),
       logAxis(points.map(point => point[1]), value => value.toExponential(0)),
       {lines, dots: [{points: curve(picked), colour: VIOLET, size: 6}]});
}

function showClocks() {
  const second = document.createElement('div');
  second.className = 'grid';
  const allan = card(second, 'Allan deviation', 'Against averaging time; other nodes in grey');
  const list = card(second, 'Nodes', 'The newest offset and drift, and the median half-width');
  const {element, pick} = section('clocks', 'Clocks', {
    items: data.clocks.filter(clock => clock.trend), name: clock => clock.node,
    first: clocks => worst(clocks, clock => clock.half_width),
    draw(grid, clock) {
      grid.after(second);
      drawClock(grid, clock);
      drawAllan(allan, clock);
    }});
  if (!pick) allan.remove();
  element.append(second);
  table(list, [
    ['Node', clock => clock.node], ['Reference', clock => clock.reference ?? '–'],
    ['Offset ns', clock => clock.offset ? BigInt(clock.offset).toLocaleString('en') : '–', 'number'],
    ['Half-width', clock => duration(clock.half_width), 'number'],
    ['Drift ppb', clock => known(clock.drift) ? clock.drift.toFixed(1) : '–', 'number'],
  ], data.clocks, pick);
}

function drawScatter(element, {trend, dots}) {
  const packets = list => list.flatMap((t, i) => i % 2 ? [] : [[dots.t0 + t, list[i + 1]]]);
  const forward = dots ? packets(dots.forward) : columns(trend, 'forward_p50');
  const backward = negated(dots ? packets(dots.backward) : columns(trend, 'backward_p50'));
  const reach = 1.15 * quantile([...forward, ...backward].filter(([, ns]) => known(ns))
    .map(([, ns]) => Math.abs(ns)), dots ? 0.97 : 1);
  const size = dots ? 2 : 3.5;
  timePlot(element, durationTick, {
    dots: [{points: forward, colour: BLUE, name: 'forward', size},
           {points: backward, colour: ORANGE, name: 'backward, mirrored', size}],
    lines: [{points: columns(trend, 'forward_floor'), colour: 'var(--ink)', name: 'floors'},
            {points: negated(columns(trend, 'backward_floor')), colour: 'var(--ink)'}],
  }, [-reach, reach]);
}

function drawEdge(grid, edge) {
  const scatter = card(grid, 'One-way delays', edge.dots
    ? 'A sample of packets, by the fitted offset; the slowest are cut'
    : 'Medians of windows; a recording shows packets');
  const rtt = card(grid, 'Round trip', "Without the reflector's turnaround");
  const loss = card(grid, 'Loss', 'Share of packets lost in the network');
  drawScatter(scatter, edge);
  timePlot(rtt, durationTick, {
    lines: [['rtt_min', GREEN, 'least'], ['rtt_p50', BLUE, 'median'], ['rtt_p99', ORANGE, 'worst p99']]
      .map(([column, colour, name]) => ({points: columns(edge.trend, column), colour, name})),
    logarithmic: true});
  timePlot(loss, percent, {lines: [{points: columns(edge.trend, 'loss'), colour: RED}]}, [0, 0.001]);
}

function showEdges() {
  const {element, pick} = section('edges', 'Edges', {
    items: data.edges, name: edgeName, draw: drawEdge,
    first: edges => worst(edges, edge => edge.lost * 1e12 + edge.rtt)});
  const grid = add(element, 'div', 'grid');
  const heat = card(grid, 'Latency', "Median round trip between nodes, by their slowest edge");
  const list = card(grid, 'Edges', 'Those that lose most come first, then the slowest');
  const names = [...new Set(data.edges.flatMap(edge => [edge.src, edge.dst]))].sort(byName);
  const places = new Map(names.map((name, i) => [name, i]));
  // The last edge of a pair is the one that shows, and one without a round trip is the slowest.
  const cells = [...data.edges].sort((a, b) => known(b.rtt) - known(a.rtt) || a.rtt - b.rtt).flatMap(edge =>
    [[edge.src, edge.dst], [edge.dst, edge.src]].map(([from, to]) => ({
      row: places.get(from), column: places.get(to), value: edge.rtt, edge,
      state: known(edge.rtt) ? 'ok' : 'dead'})));
  heatMap(heat, names, cells, {side: 215, pick: cell => pick(cell.edge),
                               describe: cell => `${edgeName(cell.edge)}: ${duration(cell.value)}`});
  table(list, [
    ['Edge', edgeName], ['Round trip', edge => duration(edge.rtt), 'number'],
    ['Lost', edge => plain(edge.lost), 'number'], ['Dropped', edge => plain(edge.dropped), 'number'],
    ['Fitted', edge => percent(edge.fitted / edge.windows), 'number'],
  ], [...data.edges].sort((a, b) => lossOf(b) - lossOf(a) || b.rtt - a.rtt), pick);
}

function showLoads() {
  const loadsOf = node => data.loads.filter(load => load.node === node);
  section('loads', 'Utilisation', {
    items: [...new Set(data.loads.map(load => load.node))].sort(byName), name: node => node,
    first: () => worst(data.loads, load => sum(load.trend.mean) / load.trend.mean.length).node,
    draw(grid, node) {
      const cards = [['mean', card(grid, 'Mean', 'Share of capacity, in the busier direction')],
                     ['peak', card(grid, 'Peak', 'The busiest of four readings a second')]];
      for (const [column, element] of cards)
        timePlot(element, percent, {lines: loadsOf(node).map((load, i) => ({
          points: columns(load.trend, column), colour: COLOURS[i % COLOURS.length],
          name: load.resource}))}, [0, 1]);
    }});
}

function showEvents() {
  const element = add(section('events', 'Events', {}).element, 'div', 'card');
  const times = datedEvents.length ? [
    ['First', event => timeText(event.first), 'number'],
    ['Last', event => event.last > event.first ? timeText(event.last) : '', 'number'],
    ['Times', event => plain(event.count), 'number']] : [];
  table(element, [
    ...times, ['Where', event => event.who ?? ''],
    ['What', event => event.text ?? '', event => ['error', 'warning'].find(l => l === event.level)],
  ], [...data.events].sort((a, b) => a.first - b.first));
  if (data.events_left_out) add(element, 'p', '', `and ${plain(data.events_left_out)} more`);
}

function showSummary() {
  const header = add(main, 'header'), cells = data.matrix?.cells ?? [];
  const sent = sum(data.edges.map(edge => edge.sent));
  const nodes = new Set([...data.clocks.map(clock => clock.node),
                         ...data.edges.flatMap(edge => [edge.src, edge.dst]),
                         ...(data.matrix?.ports ?? []).map(([node]) => node)]);
  add(header, 'h1', '', document.title = `Sonde: ${data.title ?? 'report'}`);
  add(header, 'p', '', [
    spanned.length && (isCalendar ? `${timeText(begin)} to ${timeText(end)} ` +
      (data.wall ? `UTC, by the wall clock of ${data.wall.node}` : 'of cluster time')
      : `${timeText(end)} by the reference's clock`),
    data.matrix?.state && `matrix ${data.matrix.state}`, data.simulated && 'with falsified clocks',
  ].filter(Boolean).join(' · '));
  for (const gap of data.gaps.slice(0, GAPS_SHOWN)) add(header, 'p', 'error', `Incomplete: ${gap}`);
  if (data.gaps.length > GAPS_SHOWN) {
    const rest = add(header, 'details', 'error');
    add(rest, 'summary', '', `and ${plain(data.gaps.length - GAPS_SHOWN)} more gaps`);
    for (const gap of data.gaps.slice(GAPS_SHOWN)) add(rest, 'p', 'error', gap);
  }
  if (data.matrix) showResult(header);
  showVerdict(header);
  if (data.verdict.sources.length) showFabric();
  const tiles = add(main, 'div', 'tiles');
  for (const [name, text] of [
    ['Nodes', plain(nodes.size || null)], ['Edges', plain(data.edges.length || null)],
    ['Pairs', plain(cells.length || null)],
    ['Pairs in trouble', plain(cells.length ? cells.filter(
      cell => ['dead', 'lossy', 'slow', 'mtu', 'low_bandwidth'].includes(cell[2])).length : null)],
    ['Median half-width', duration(quantile(data.clocks.map(clock => clock.half_width), 0.5))],
    ['Median round trip', duration(quantile(
      [...data.edges.map(edge => edge.rtt), ...cells.map(cell => cell[3])], 0.5))],
    ['Packets lost', percent(lossOf({sent, lost: sum(data.edges.map(edge => edge.lost))}))],
    ['Warnings', plain(data.events.filter(event => event.level !== 'note').length) +
      (data.events_left_out ? '+' : '')],
  ].filter(([, text]) => text !== '–')) {
    const tile = add(tiles, 'div', 'card');
    add(tile, 'p', '', name);
    add(tile, 'b', '', text);
  }
}

function show() {
  const scrolled = scrollY;
  main.replaceChildren();
  showSummary();
  if (data.matrix) showMatrix();
  if (data.clocks.length) showClocks();
  if (data.edges.length) showEdges();
  if (data.loads.length) showLoads();
  if (data.events.length) showEvents();
  scrollTo(0, scrolled);
}

data.clocks.sort((a, b) => byName(a.node, b.node));
data.edges.sort((a, b) => byName(edgeName(a), edgeName(b)));
show();
document.body.dataset.drawnMs = Math.round(performance.now());
addEventListener('resize', show);
addEventListener('beforeprint', () => document.querySelectorAll('header details').forEach(part => part.open = true));
