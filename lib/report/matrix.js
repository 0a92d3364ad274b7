// SPDX-License-Identifier: BSD-3-Clause
// A matrix, as a document to hand to a vendor: its result and limits, its figures, and the hardware.
const HEAT_PORTS_MAX = 256, HEAT_RUNS = 64, PAIRS_LISTED = 100, REASONS_LISTED = 20;
const PAIR_STATES = ['untested', 'unmeasured', 'slow', 'low_bandwidth', 'mtu', 'lossy', 'dead'];
const PAIRS_CAPTION = 'The worst first: up to a hundred, or twenty on paper';

const rate = gbps => !known(gbps) ? '–' : gbps < 0.9995 ? `${plain(1e3 * gbps, 3)} Mb/s` : `${plain(gbps, 3)} Gb/s`;
const stateWords = state => state.replace('_', ' ');
const stateRank = cell => PAIR_STATES.indexOf(cell.state);

function matrixCells() {
  const ports = data.matrix.ports.map(([node, name]) => port(node, name));
  const names = [...ports].sort(byName), places = new Map(names.map((name, i) => [name, i]));
  return {names, cells: data.matrix.cells.map(([src, dst, state, value, p99, loss, load]) => ({
    row: places.get(ports[src]), column: places.get(ports[dst]), name: `${ports[src]} → ${ports[dst]}`,
    state, value, p99, loss, load}))};
}

function limitsText({threshold_ns: threshold, max_loss: loss, bandwidth}) {
  return [
    known(threshold) && `median round trip at most ${duration(threshold)}`,
    known(loss) && `loss at most ${percent(loss)}`,
    bandwidth && `throughput at least ${percent(bandwidth.min_link_ratio)} of the link's rate, and ` +
      `${percent(bandwidth.min_peer_ratio)} of the median port's`,
  ].filter(Boolean).join('; ');
}

function methodText({pattern, exchanges, cadence_ns: cadence, probe_bytes: bytes, bandwidth}) {
  return [
    pattern && `pattern ${pattern}`,
    known(exchanges) && `${plain(exchanges)} exchanges of probes for each pair, ${duration(cadence)} apart` +
      (known(bytes) ? `, of ${plain(bytes)} bytes` : ''),
    bandwidth ? `then ${plain(bandwidth.duration_ms / 1000)} s at full load in each direction tested, ` +
      'by RDMA writes on verbs ports and TCP on others' : 'bandwidth was not tested',
  ].filter(Boolean).join('; ');
}

// Those of a fault's ports, which a vendor needs to find the part.
function hardwareText(fault) {
  return [[fault.node, fault.port], [fault.peer, fault.peer_port]].filter(([node]) => node).map(([node, name]) => {
    const serial = data.matrix.hosts.find(host => host.node === node)?.serial;
    const nic = data.matrix.nics.find(row => row.node === node && row.port === name);
    const facts = [serial && `serial number ${serial}`, nic?.firmware && `${nic.nic} with firmware ${nic.firmware}`];
    return facts.some(Boolean) ? `${node}: ${facts.filter(Boolean).join(', ')}.` : '';
  }).join(' ').trim();
}

function showResult(parent) {
  const {run, cells} = data.matrix, element = add(parent, 'div', 'card');
  const [colour, text] = run.passed === true ? [GREEN, 'Passed'] : run.passed !== false ? [GREY, 'No result was saved']
    : data.verdict.fault_count ? [RED, 'Failed'] : [ORANGE, 'Not passed'];
  const counts = ['ok', ...[...PAIR_STATES].reverse(), 'unrouted']
    .map(state => [cells.filter(cell => cell[2] === state).length, state]).filter(([count]) => count);
  element.id = 'result';
  element.style.borderLeftColor = add(element, 'b', '', text).style.color = colour;
  const list = add(element, 'dl');
  for (const [term, words] of [
    ['Date', (known(run.started_wall_ns) ? `${new Date(run.started_wall_ns / 1e6).toISOString().slice(0, 19)
      .replace('T', ' ')} UTC` : 'not recorded') +
      (known(run.elapsed_ns) ? `; it took ${plain(run.elapsed_ns / 1e9, 3)} s` : '') +
      (data.matrix.state && data.matrix.state !== 'completed' ? `, and was ${stateWords(data.matrix.state)}` : '')],
    ['Pairs', counts.map(([count, state]) => `${plain(count)} ${stateWords(state)}`).join(', ')],
    ['Limits', limitsText(run)], ['Method', methodText(run)], ['Coverage', data.matrix.coverage], ['Run', run.run],
  ].filter(([, words]) => words)) {
    add(list, 'dt', '', term);
    add(list, 'dd', '', term === 'Run' ? words : capital(words));
  }
}

// Too many ports for a square each: a square then has the worst pair between two runs of ports.
function foldHeat(names, worstFirst) {
  const run = names.length > HEAT_PORTS_MAX ? Math.ceil(names.length / HEAT_RUNS) : 1;
  const squares = new Map();
  for (const cell of worstFirst) {
    const row = Math.floor(cell.row / run), column = Math.floor(cell.column / run);
    const place = row * names.length + column;
    if (!squares.has(place)) squares.set(place, {...cell, row, column, pair: cell});
  }
  return {run, names: names.filter((_, i) => i % run === 0), squares: [...squares.values()]};
}

function showLatency(names, cells) {
  const grid = add(section('matrix', 'Latency matrix', {}).element, 'div', 'grid');
  cells.sort((a, b) => stateRank(b) - stateRank(a) || b.value - a.value);
  const folded = foldHeat(names, cells);
  const heat = card(grid, 'Median round trip', 'Each row probes the columns' +
    (folded.run > 1 ? `; a square has the worst pair from ${folded.run} ports to ${folded.run}` : ''));
  const list = card(grid, 'Pairs', PAIRS_CAPTION);
  list.classList.add('pairs');
  heatMap(heat, folded.names, folded.squares, {
    side: 520, describe: cell => `${cell.pair.name}: ${cell.state}, ${duration(cell.value)}`});
  table(list, [
    ['Pair', cell => cell.name], ['State', cell => stateWords(cell.state), cell => stateRank(cell) >= 0 && 'error'],
    ['Median', cell => duration(cell.value), 'number'], ['p99', cell => duration(cell.p99), 'number'],
    ['Loss', cell => percent(cell.loss), 'number'],
  ], cells.slice(0, PAIRS_LISTED));
  list.querySelector('.scroll').style.maxHeight = `${Math.max(heat.querySelector('canvas').clientHeight, 250)}px`;
}

function showBandwidth(cells) {
  const {element} = section('bandwidth', 'Bandwidth', {}), incast = data.matrix.run.pattern === 'incast';
  const loaded = cells.filter(cell => cell.load), judged = ({load}) => load.alone_gbps ?? load.gbps ?? Infinity;
  const reasons = new Set(loaded.filter(cell => cell.load.bandwidth === 'untested').map(cell => cell.load.reason));
  const rank = ({load}) => ['ok', 'untested', 'low'].indexOf(load.bandwidth);
  for (const nic of data.matrix.nics.filter(nic => nic.untested && !reasons.has(nic.untested)))
    reasons.add(`${port(nic.node, nic.port)}: ${nic.untested}`);
  for (const reason of [...reasons].slice(0, REASONS_LISTED)) add(element, 'p', 'warning', `Untested: ${reason}.`);
  if (reasons.size > REASONS_LISTED) add(element, 'p', 'warning', `and ${plain(reasons.size - REASONS_LISTED)} more`);
  const list = card(element, 'Throughput, and the probes under that load', PAIRS_CAPTION);
  list.classList.add('pairs');
  table(list, [
    ['Pair', cell => cell.name],
    ['State', ({load}) => load.bandwidth + (load.cpu_bound ? ', CPU-bound' : ''), cell => rank(cell) > 0 && 'error'],
    [incast ? 'In the incast' : 'Rate', ({load}) => rate(load.gbps), 'number'],
    ...incast ? [['Alone', ({load}) => rate(load.alone_gbps), 'number']] : [],
    ['Limit', ({load}) => rate(load.min_gbps), 'number'],
    ['Median round trip', ({load}) => duration(load.loaded_rtt_ns?.p50), 'number'],
    ['p99', ({load}) => duration(load.loaded_rtt_ns?.p99), 'number'],
    ['Loss', ({load}) => percent(load.loaded_loss_ratio), 'number'],
  ], loaded.sort((a, b) => rank(b) - rank(a) || judged(a) - judged(b)).slice(0, PAIRS_LISTED));
}

function showHardware() {
  const {run, hosts, nics} = data.matrix, faults = data.verdict.faults;
  const serials = new Map(hosts.map(host => [host.node, host.serial]));
  const rows = nics.map(nic => ({...nic, fault: 1 + faults.findIndex(
    fault => fault.node === nic.node && (!fault.port || fault.port === nic.port) ||
      fault.peer === nic.node && fault.peer_port === nic.port)}));
  const order = row => row.fault || (row.untested ? faults.length + 1 : faults.length + 2);
  const list = add(section('hardware', 'Hosts and NICs', {}).element, 'div', 'card');
  add(list, 'p', '', 'Those at fault come first. A dash is what the host did not tell' +
    (run.bandwidth ? ', or what was not measured. A rate is that with the best peer' : ''));
  table(list, [
    ['Host', row => row.node], ['Serial number', row => serials.get(row.node) ?? '–'], ['Port', row => row.port ?? '–'],
    ['NIC', row => [row.driver, row.board ?? row.model].filter(Boolean).join(' ') || '–'],
    ['Firmware', row => row.firmware ?? '–'], ['Link', row => rate(row.link_gbps), 'number'],
    ...run.bandwidth ? [['Sends', row => rate(row.sent_gbps), 'number'],
                        ['Receives', row => rate(row.received_gbps), 'number']] : [],
    ...run.bandwidth && run.pattern === 'incast' ? [['From all', row => rate(row.incast_gbps), 'number']] : [],
    ['Fault', row => row.fault ? `no. ${row.fault}` : row.untested ? 'untested' : '', 'error'],
  ], rows.sort((a, b) => order(a) - order(b)));
}

function showMatrix() {
  const {names, cells} = matrixCells();
  if (data.matrix.nics.length) showHardware();
  if (data.matrix.run.bandwidth) showBandwidth(cells);
  showLatency(names, cells);
}
