// SPDX-License-Identifier: BSD-3-Clause
// The verdict, and the fabric with its faults. A fault has the same number in both.
const FAULTS_UNFOLDED = 5, PORT_MARKS_SHOWN = 4, SQUARES_MAX = 256;
const FAULTY_LINKS_FEW = 4, CABLE_LINES_FEW = 48, CABLE_LINES_LABELLED = 12;
const BOX_WIDTH_MIN = 116, BOX_WIDTH_MAX = 190;
const TIER_NAMES = [['switch', 'switches'], ['leaf', 'leaves'], ['spine', 'spines'], ['core', 'cores']];
const unfolded = new Map();

const counted = (count, one, many = `${one}s`) => `${plain(count)} ${count === 1 ? one : many}`;
const tierName = tier => TIER_NAMES[tier] ?? [`switch of tier ${tier}`, `switches of tier ${tier}`];
const capital = text => text.charAt(0).toUpperCase() + text.slice(1);
const faultColour = fault =>
  ({lossy: RED, dead: RED, stalled: RED, miswired: VIOLET})[fault.kind] ?? ORANGE;
const lossText = fault => known(fault.loss_ratio) ? `${plain(100 * fault.loss_ratio, 2)}%` : 'some';

// A journal gives a fault's figures from its worst moment.
function faultWords(fault) {
  const upTo = fault.times.length && known(fault.loss_ratio) ? 'up to ' : '';
  return {
    lossy: `lost ${upTo}${lossText(fault)} of packets`, mtu: 'lost large packets', dead: 'was dead',
    slow: 'was slow' + (known(fault.rtt_p50_ns) ? `, with round trips up to ${duration(fault.rtt_p50_ns, 2)}` : ''),
    low_bandwidth: 'carried too little',
    stalled: 'did not answer', unreachable: 'could not be asked', overloaded: 'was overloaded',
  }[fault.kind] ?? fault.kind;
}

function faultTag(fault) {
  if (fault.kind === 'lossy') return `${lossText(fault)} lost`;
  if (fault.kind === 'slow' && known(fault.rtt_p50_ns)) return `slow, ${duration(fault.rtt_p50_ns, 2)}`;
  return fault.kind === 'mtu' ? 'MTU' : fault.kind.replace('_', ' ');
}

function faultPlace(fault) {
  return (fault.summary ?? '').replace(' <-> ', ' ↔ ').replace(' -> ', ' → ').replace(' <- ', ' ← ');
}

// The page is drawn again at each resize, and what the reader opened must stay open.
function fold(parent, key, title, open = false) {
  const element = add(parent, 'details');
  element.open = unfolded.get(key) ?? open;
  add(element, 'summary', '', title).onclick = () => unfolded.set(key, !element.open);
  return element;
}

function badge(parent, number, text = '') {
  const fault = data.verdict.faults[number];
  const element = add(parent, 'span', 'badge', `${number + 1}${fault.certain ? '' : '?'}${text}`);
  element.style.background = faultColour(fault);
  element.title = `${faultPlace(fault)}: ${fault.evidence}`;
  return element;
}

function showFault(parent, fault, number) {
  const row = add(parent, 'div', 'fault');
  badge(row, number);
  const body = add(row, 'div'), heading = add(body, 'h3');
  const [, place, way] = faultPlace(fault).match(/^(.*?)(, (?:inbound|outbound|both ways))?$/s);
  add(heading, 'span', '', place);
  if (fault.kind !== 'miswired') heading.append(` ${faultWords(fault)}`);
  heading.append(way ?? '', fault.certain ? '' : ' (uncertain)');
  const times = fault.times.map(when => when.replace(/(\d)T(\d)/g, '$1 $2').replace(/Z (to|of)/g, ' $1')
    .replace(/Z$/, ' UTC').replace(/(\d{4}-\d\d-\d\d)( \S+ to) \1/, '$1$2'));
  if (fault.time_count > times.length) times.push(`and ${counted(fault.time_count - times.length, 'more time')}`);
  const more = fault.address_count - fault.addresses.length;
  add(body, 'p', 'when', times.length
    ? `${capital(times.join('; '))}.${fault.ongoing ? ' It lasts to the end of the journal.' : ''}`
    : 'During the matrix.');
  add(body, 'p', '', `${times.length ? 'At its worst' : 'Evidence'}: ${fault.evidence}.` +
    (fault.addresses.length ? ` Addresses: ${fault.addresses.join(', ')}${more ? ` and ${more} more` : ''}.` : ''));
  if (data.matrix && hardwareText(fault)) add(body, 'p', '', hardwareText(fault));
  if (!fault.flows.length) return;
  const flows = fold(body, `flows ${number}`, 'UDP flows that show it');
  const end = (address, udpPort) => `${address?.includes(':') ? `[${address}]` : address}:${udpPort}`;
  for (const flow of fault.flows)
    add(flows, 'p', '', `${end(flow.src_address, flow.src_udp_port)} → ${end(flow.dst_address, flow.dst_udp_port)}` +
      `${flow.flow_label ? `, flow label ${flow.flow_label}` : ''} (${edgeName(flow)})`);
}

function headline({fault_count: count, sources}) {
  const unexplained = sum(sources.map(source => source.unexplained_count));
  if (count) return [RED, counted(count, 'fault')];
  if (!sources.some(source => source.edges)) return [GREY, 'No verdict'];
  if (unexplained) return [ORANGE, `No fault can be named, but ${counted(unexplained, 'edge is', 'edges are')} in trouble`];
  if (sources.some(source => source.failed)) return [ORANGE, 'No fault can be named, but the matrix did not pass'];
  if (sources.some(source => source.failure || source.notes.length))
    return [ORANGE, 'No fault was found, but the evidence is incomplete'];
  return [GREEN, 'No fault was found'];
}

function showSource(parent, source) {
  if (source.failure)
    return add(parent, 'p', 'error', `The ${source.name} could not be diagnosed: ${source.failure}.`);
  add(parent, 'p', '', source.name === 'matrix'
    ? `Judged from the matrix: ${counted(source.edges, 'measured pair')} of ${counted(source.ports, 'port')}.`
    : `Judged from ${counted(source.windows, 'window')} of probes on ${counted(source.edges, 'edge')} between ` +
      `${counted(source.ports, 'port')}.`);
  for (const note of source.notes.filter(note => !data.gaps.includes(note)))
    add(parent, 'p', 'warning', `Note: ${note}.`);
  if (!source.unexplained_count) return;
  const list = fold(parent, `unexplained ${source.name}`,
                    `${counted(source.unexplained_count, 'edge')} in trouble that no fault explains`,
                    !data.verdict.fault_count);
  for (const edge of source.unexplained) add(list, 'p', '', `${edgeName(edge)}, ${edge.kind}: ${edge.evidence}`);
  if (source.unexplained_count > source.unexplained.length)
    add(list, 'p', '', 'sonde diagnose --json lists the rest.');
}

function showVerdict(parent) {
  const {faults, fault_count: count, sources} = data.verdict;
  const element = add(parent, 'div', 'card'), [colour, text] = headline(data.verdict);
  element.id = 'verdict';
  element.style.borderLeftColor = add(element, 'h2', '', text).style.color = colour;
  let list = element;
  faults.forEach((fault, number) => {
    if (number === FAULTS_UNFOLDED) list = fold(element, 'faults', `${plain(count - number)} more`);
    showFault(list, fault, number);
  });
  if (count > faults.length) add(list, 'p', '', `sonde diagnose lists the other ${plain(count - faults.length)}.`);
  for (const source of sources) showSource(element, source);
  if (!sources.length)
    add(element, 'p', '', "Faults are found from a journal's edge records or from a matrix, and this page has neither.");
}

function drawBox(slot, box, marks) {
  const element = add(slot, 'div', box.count > 1 ? 'box shared' : 'box');
  const own = marks.filter(mark => mark.to === undefined && !mark.ports);
  add(element, 'b', '', box.count > 1 ? counted(box.count, ...tierName(box.tier)) : box.name);
  if (box.count > 1) {
    const squares = add(element, 'div', 'squares');
    for (let i = 0; i < Math.min(box.count, SQUARES_MAX); i++) add(squares, 'i');
    add(element, 'p', 'names', box.name).title = box.name;
  }
  if (box.gone) add(element, 'p', '', 'no route crosses it any more');
  if (own.length) element.style.borderColor = faultColour(data.verdict.faults[own[0].fault]);
  element.classList.toggle('faulty', own.length > 0);
  for (const mark of own) badge(element, mark.fault, ` · ${faultTag(data.verdict.faults[mark.fault])}`);
  return element;
}

function drawPorts(slot, box, marks) {
  const ports = marks.filter(mark => mark.ports);
  for (const mark of ports.slice(0, PORT_MARKS_SHOWN)) {
    const fault = data.verdict.faults[mark.fault], element = add(slot, 'div', 'port');
    const isPeer = mark.node === fault.peer && mark.port === fault.peer_port;
    const arrow = {in: isPeer ? '↑ ' : '↓ ', out: isPeer ? '↓ ' : '↑ ', both: '↕ '}[fault.direction] ?? '';
    element.style.borderColor = faultColour(fault);
    badge(element, mark.fault, ` · ${arrow}${faultTag(fault)}`);
    add(element, 'div', '', port(mark.node, mark.port) + (mark.ports > 1 ? ` and ${plain(mark.ports - 1)} more` : ''));
  }
  if (ports.length > PORT_MARKS_SHOWN)
    add(slot, 'p', 'error', counted(ports.length - PORT_MARKS_SHOWN, 'more fault'));
  if (!box.ports) return;
  add(slot, 'p', '', counted(box.ports, 'port'));
  add(slot, 'p', 'names', box.hosts).title = box.hosts;
}

// From the edge of one box to the edge of the other, as a function of the share of the way.
function course(from, to, aside = 0) {
  const middle = box => box.offsetLeft + box.offsetWidth / 2;
  const top = box => box.offsetTop, bottom = box => box.offsetTop + box.offsetHeight;
  const level = top(from) === top(to), lean = Math.max(Math.min((middle(to) - middle(from)) / 25, 30), -30);
  const [y0, y1] = [top(from) < top(to) ? bottom(from) : top(from), top(to) < top(from) ? bottom(to) : top(to)];
  const [x0, x1] = [middle(from) + lean + aside, middle(to) - lean + aside];
  return t => [x0 + t * (x1 - x0), y0 + t * (y1 - y0) - (level ? 120 * t * (1 - t) : 0)];
}

const pathOf = way => {
  const [start, half, end] = [0, 0.5, 1].map(way);
  return `M${start}Q${half.map((value, i) => 2 * value - (start[i] + end[i]) / 2)} ${end}`;
};

function drawArrowhead(svg, way, tip, behind, colour) {
  const [x, y] = way(tip), [fromX, fromY] = way(behind);
  shape(svg, 'path', {class: 'arrow', d: 'M0 0L-14 -6V6Z', fill: colour,
                      transform: `translate(${x} ${y}) rotate(${Math.atan2(y - fromY, x - fromX) * 180 / Math.PI})`});
}

// At the first place along the line where it covers no other label.
function placeLabel(label, way, taken) {
  const [width, height] = [label.offsetWidth + 4, label.offsetHeight + 2];
  const isFree = ([x, y]) => taken.every(other =>
    Math.abs(other.x - x) >= (other.width + width) / 2 || Math.abs(other.y - y) >= height);
  const [x, y] = [0.5, 0.34, 0.66, 0.18, 0.82].map(way).find(isFree) ?? [];
  if (x === undefined) return label.remove();
  Object.assign(label.style, {left: `${x}px`, top: `${y}px`});
  taken.push({x, y, width});
}

function drawLinks(sheet, plane, elements) {
  const svg = shape(sheet, 'svg', {}), labels = [], seen = new Map();
  const faulty = plane.marks.filter(mark => mark.to !== undefined);
  for (const mark of faulty) {
    const fault = data.verdict.faults[mark.fault], colour = faultColour(fault);
    const pair = `${Math.min(mark.box, mark.to)} ${Math.max(mark.box, mark.to)}`, earlier = seen.get(pair) ?? 0;
    const way = course(elements[mark.box], elements[mark.to], (earlier % 2 ? -12 : 12) * Math.ceil(earlier % 5 / 2));
    seen.set(pair, earlier + 1);
    shape(svg, 'path', {class: 'faulty', d: pathOf(t => way(0.02 + 0.96 * t)), stroke: colour,
                        'stroke-dasharray': fault.certain ? 'none' : '7 5'});
    if (fault.direction) drawArrowhead(svg, way, 1, 0.95, colour);
    if (fault.direction === 'both') drawArrowhead(svg, way, 0, 0.05, colour);
    placeLabel(badge(sheet, mark.fault, ` · ${faultTag(fault)}`), way, labels);
  }
  for (const [a, b, count] of plane.cables.filter(([a, b]) => a !== b)) {
    const way = course(elements[a], elements[b]);
    const line = shape(svg, 'path', {class: 'cable', d: pathOf(way), 'stroke-width': 1 + Math.log2(count) / 2,
                                     opacity: plane.cables.length > CABLE_LINES_FEW ? 0.1 : 0.3});
    shape(line, 'title', {}, counted(count, 'cable'));
    svg.prepend(line);
    if (count > 1 && plane.cables.length <= CABLE_LINES_LABELLED)
      placeLabel(add(sheet, 'span', 'count', counted(count, 'cable')), way, labels);
  }
}

function drawPlane(parent, plane) {
  const sheet = add(add(parent, 'div', 'sideways'), 'div', 'sheet'), elements = [];
  const boxes = plane.boxes.map((box, number) => ({...box, number}));
  const links = plane.marks.filter(mark => mark.to !== undefined);
  const firstFault = box => links.find(mark => mark.box === box.number || mark.to === box.number)?.fault ?? 2 ** 32;
  // In the order of their faults, the two ends of a link stand about above each other.
  if (links.length > FAULTY_LINKS_FEW) boxes.sort((a, b) => firstFault(a) - firstFault(b));
  const tiers = [...new Set(boxes.map(box => box.tier))].sort((a, b) => (b || 256) - (a || 256));
  const inPods = tier => tier === 1 || tier === 2;
  const pods = [...new Set(boxes.filter(box => inPods(box.tier)).map(box => box.pod))]
    .sort((a, b) => (a ?? 2 ** 32) - (b ?? 2 ** 32));
  const within = (tier, pod) => boxes.filter(box => box.tier === tier && (!inPods(tier) || box.pod === pod));
  const podWidth = pod => Math.max(within(1, pod).length, within(2, pod).length);
  const across = most([sum(pods.map(podWidth)), ...tiers.map(tier => within(tier).length)]);
  sheet.style.minWidth = `${(across + pods.length / 4) * BOX_WIDTH_MIN}px`;
  sheet.style.maxWidth = `${Math.max(across, 3) * (BOX_WIDTH_MAX + 60)}px`;
  for (const tier of tiers) {
    const row = add(sheet, 'div', 'tier');
    for (const pod of inPods(tier) ? pods : [null]) {
      const part = add(row, 'div', 'pod'), members = within(tier, pod);
      // A shared box stands in the middle, where its many cables cross least, unless that upsets this order.
      const apart = members.filter(box => box.count === 1);
      apart.splice(links.length > FAULTY_LINKS_FEW ? apart.length : Math.ceil(apart.length / 2), 0,
                   ...members.filter(box => box.count > 1));
      part.style.flex = `${inPods(tier) ? podWidth(pod) : 1} 1 0`;
      for (const box of apart) {
        const slot = add(part, 'div', 'slot'), marks = plane.marks.filter(mark => mark.box === box.number);
        slot.style.maxWidth = `${BOX_WIDTH_MAX}px`;
        elements[box.number] = drawBox(slot, box, marks);
        drawPorts(slot, box, marks);
      }
    }
  }
  drawLinks(sheet, plane, elements);
}

function planeTitle({rails, boxes, cables, marks}) {
  const tiers = [...new Set(boxes.map(box => box.tier))].sort((a, b) => a - b);
  const faults = new Set(marks.map(mark => mark.fault)).size;
  return `${rails ? `Rail ${rails}` : 'Switches'}: ` + [
    ...tiers.map(tier => counted(sum(boxes.filter(box => box.tier === tier).map(box => box.count)), ...tierName(tier))),
    counted(sum(cables.map(cable => cable[2])), 'cable'), faults ? counted(faults, 'fault') : 'no fault marked',
  ].join(', ');
}

function whyNoDrawing({fabric, sources}) {
  const journal = sources.find(source => source.name === 'journal');
  if (journal?.failure) return 'the journal could not be diagnosed.';
  if (fabric.has_routes)
    return 'no router answered the traces, as on one switched network, InfiniBand or EFA. --fabric can give the switches.';
  return journal
    ? 'the journal has no route records, so no link or switch can be named. Daemons write them every two minutes, ' +
      'unless --trace-rate is 0.'
    : 'a matrix has no routes. Add a journal, or give --fabric a map from sonde map --json.';
}

function showFabric() {
  const {fabric, faults} = data.verdict, {element} = section('fabric', 'Fabric', {});
  element.classList.toggle('unprinted', !fabric.planes.length);
  if (!fabric.planes.length) return add(element, 'p', '', `There is no drawing: ${whyNoDrawing(data.verdict)}`);
  const drawn = new Set(fabric.planes.flatMap(plane => plane.marks.map(mark => mark.fault)));
  const undrawn = faults.map((_, number) => number).filter(number => !drawn.has(number));
  const first = Math.max(fabric.planes.findIndex(plane => plane.cables.length), 0);
  fabric.planes.forEach((plane, number) => {
    const part = fold(add(element, 'div', 'card'), `plane ${number}`, planeTitle(plane),
                      number === first || plane.marks.length > 0);
    part.ontoggle = () => part.open && part.children.length === 1 && drawPlane(part, plane);
    part.ontoggle();
  });
  add(element, 'p', '', [
    fabric.by_file ? 'As the --fabric file has it; no route confirms it.'
      : `As the journal ends. ${plain(fabric.routes_known)} of ${counted(fabric.routes, 'route')} are known, and ` +
        `${plain(fabric.links_covered)} of ${counted(fabric.links, 'directed link')} carry three flows or more.`,
    fabric.ports > fabric.ports_placed && `Ports without a known leaf: ${plain(fabric.ports - fabric.ports_placed)}.`,
    fabric.planes_left_out && `Further sets of switches that are not drawn: ${plain(fabric.planes_left_out)}.`,
    drawn.size && 'An arrow is the direction at fault.',
    undrawn.length && `Faults with no place in the drawing: ${undrawn.map(number => number + 1).join(', ')}.`,
  ].filter(Boolean).join(' '));
}
