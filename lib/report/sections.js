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
    from: begin, to: end, column: !isCalendar ? 'time_s' : data.wall ? 'unix_s' : 'cluster_s',
    convert: ms => +((isCalendar ? ms : ms - begin) / 1000).toFixed(4),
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

// `unit` has the axis's `label` and `column`. `range` has values that the axis must cover besides
// those of the lines and bands.
function timePlot(element, {label, column}, series, range = []) {
  const values = [...series.lines ?? [], ...series.bands ?? []]
    .flatMap(({points}) => points.flatMap(point => point.slice(1))).filter(known);
  const shown = series.trimmed ? withoutStrays(values) : values;
  const axis = series.axis ?? (series.logarithmic && least(values) > 0 ? logAxis : linearAxis);
  if (!values.length) return add(element, 'p', '', 'The records do not say.');
  plot(element, timeAxis(), {...axis([...shown, ...range], label), column}, series);
  if (shown.length < values.length)
    add(element.querySelector('.legend'), 'span', 'warning',
        `cut off: it spans ${label(least(values), 3)} to ${label(most(values), 3)}`);
}

const NANOSECONDS = {label: (ns, digits = 6) => duration(ns, digits), column: 'ns'};
const RATIO = {label: percent, column: 'ratio'};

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

function drawClock(grid, {node, trend}) {
  const offset = card(grid, 'Offset', 'The estimate alone, less its straight line', node);
  const interval = card(grid, 'Interval', 'The same, within the bounds that hold the truth', node);
  const drift = card(grid, 'Drift', 'Rate against the reference, in ppb', node);
  const lines = [{points: columns(trend, 'offset'), colour: BLUE, name: 'estimate'}];
  timePlot(offset, NANOSECONDS, {lines, trimmed: true});
  timePlot(interval, NANOSECONDS, {
    lines, bands: [{points: columns(trend, 'lo', 'hi'), colour: BLUE}], trimmed: true});
  timePlot(drift, {label: ppb => plain(ppb), column: 'ppb'},
           {lines: [{points: columns(trend, 'drift'), colour: GREEN, key: 'drift'}], trimmed: true});
}

// In the order of a row of a clock's `stability`, after its tau.
const STATISTICS = [
  {title: 'Allan deviation', caption: 'Overlapping, against averaging time', divisor: 1e9,
   column: 'adev', label: value => value.toExponential(0)},
  {title: 'TDEV', caption: 'Time deviation, against averaging time', column: 'tdev_ns'},
  {title: 'MTIE', caption: 'Widest swing in that time, less drift', column: 'mtie_ns'},
];

function drawStability(grid, picked) {
  const cards = STATISTICS.map(({title, caption}) => card(grid, title, `${caption}; others in grey`, picked.node));
  STATISTICS.forEach(({column, divisor = 1, label = ns => duration(ns)}, i) => {
    const element = cards[i];
    const curve = clock => (clock.stability ?? []).map(row => [row[0], row[1 + i] / divisor])
      .filter(([tau, value]) => tau > 0 && value > 0);
    const lines = [
      ...data.clocks.filter(clock => clock !== picked)
        .map(clock => ({points: curve(clock), colour: GREY, faint: true, key: clock.node})),
      {points: curve(picked), colour: VIOLET, name: picked.node},
    ].filter(line => line.points.length);
    const points = lines.flatMap(line => line.points);
    if (!points.length) return add(element, 'p', 'legend', 'It needs six windows or more.');
    plot(element, {...logAxis(points.map(point => point[0]), tau => `${plain(tau)} s`), column: 'tau_s'},
         {...logAxis(points.map(point => point[1]), label), column},
         {lines, dots: [{points: curve(picked), colour: VIOLET, size: 6, repeats: true}]});
  });
}

function showClocks() {
  const {element, pick} = section('clocks', 'Clocks', {
    items: data.clocks.filter(clock => clock.trend), name: clock => clock.node,
    first: clocks => worst(clocks, clock => clock.half_width),
    draw(grid, clock) {
      drawClock(grid, clock);
      drawStability(grid, clock);
    }});
  const list = card(add(element, 'div', 'grid'), 'Nodes', 'The newest offset and drift, and the median half-width');
  table(list, [
    ['Node', clock => clock.node], ['Reference', clock => clock.reference ?? '–'],
    ['Offset ns', clock => clock.offset ? BigInt(clock.offset).toLocaleString('en') : '–', 'number'],
    ['Half-width', clock => duration(clock.half_width), 'number'],
    ['Drift ppb', clock => known(clock.drift) ? clock.drift.toFixed(1) : '–', 'number'],
  ], data.clocks, pick);
}

function drawScatter(element, {trend, dots}) {
  const packets = list => list.flatMap((t, i) => i % 2 ? [] : [[dots.t0 + t, list[i + 1]]]);
  const ways = [['forward', BLUE], ['backward', ORANGE]];
  const floors = ways.map(([way, colour]) =>
    ({points: columns(trend, `${way}_floor`), colour, key: `${way} floor`}));
  const scatter = ways.map(([way, colour]) =>
    ({points: dots ? packets(dots[way]) : columns(trend, `${way}_p50`), colour, name: way, size: dots ? 2 : 3.5}));
  const delays = series => series.flatMap(({points}) => points.map(([, ns]) => ns));
  timePlot(element, NANOSECONDS, {
    dots: scatter, lines: floors, axis: values => floorAxis(values, delays(floors).filter(known)),
  }, delays(scatter));
}

// A plot measures its card, so all the cards come first.
function drawEdge(grid, edge) {
  const name = edgeName(edge);
  const scatter = card(grid, 'One-way delays', `Lines are each window's floor, and dots ${
    edge.dots ? 'a sample of packets' : 'its median'}`, name);
  const rtt = card(grid, 'Round trip', "Without the reflector's turnaround", name);
  const loss = card(grid, 'Loss', 'Share of packets lost in the network', name);
  drawScatter(scatter, edge);
  timePlot(rtt, NANOSECONDS, {
    lines: [['rtt_min', GREEN, 'least'], ['rtt_p50', BLUE, 'median'], ['rtt_p99', ORANGE, 'worst p99']]
      .map(([column, colour, name]) => ({points: columns(edge.trend, column), colour, name})),
    logarithmic: true});
  timePlot(loss, RATIO, {lines: [{points: columns(edge.trend, 'loss'), colour: RED, key: 'loss'}]}, [0, 0.001]);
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
      const cards = [['mean', card(grid, 'Mean', 'Share of capacity, in the busier direction', node)],
                     ['peak', card(grid, 'Peak', 'The busiest of four readings a second', node)]];
      for (const [column, element] of cards)
        timePlot(element, RATIO, {lines: loadsOf(node).map((load, i) => ({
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
