// The banner, the alerts and the four figures: what an operator reads first.

import {byId, el, show} from './dom.js';
import {between, clock, count, millis, percent, plural} from './format.js';
import {layers, sum} from './layers.js';

function say(tone, headline, summary) {
  byId('status').dataset.tone = tone;
  // Screen readers repeat the headline whenever it is written.
  if (byId('headline').textContent !== headline) byId('headline').textContent = headline;
  byId('summary').textContent = summary;
  document.title = `${headline} · Sluice`;
}

function busiestLayer(outcomes, field) {
  const total = layer => sum(outcomes.filter(o => o.layer === layer && o.stops), field);
  return Object.keys(layers).reduce((a, b) => total(b) > total(a) ? b : a);
}

// A client is named only if its last minute outweighs one second of everybody's traffic.
function sender({now, traffic: {clients: [first]}}, field) {
  return first?.[field] >= now.arrivals ? ` The noisiest client is ${first.key}.` : ' No single client stands out.';
}

function describe(overview) {
  const {now, alerts, chart} = overview;
  const reaching = `${count(now.origin)} a second reach the origin`;
  const shadow = now.shadowed ? ` Shadow mode would stop ${count(now.shadowed)} a second, most at ${busiestLayer(now.outcomes, 'shadowed')}.` : '';
  if (now.state === 'penetration') {
    return ['bad', 'Requests for absent IDs are reaching the origin',
      `${reaching}, and ${percent(now.origin_absent, now.origin)} of them find nothing.${shadow}${sender(overview, 'requests')}`];
  }
  if (now.state === 'flood') {
    return ['warn', `Flood in progress: ${busiestLayer(now.outcomes, 'rate')} is stopping the most`,
      `Of ${count(now.arrivals)} requests a second, ${percent(now.stopped, now.arrivals)} are stopped and ${reaching}.${shadow}${sender(overview, 'stopped')}`];
  }
  const traffic = now.arrivals ? `${count(now.arrivals)} requests arrive and ${reaching}.${shadow}` : 'No request has arrived in the last few seconds.';
  if (now.origin_errors >= Math.max(1, now.origin / 2)) return ['bad', 'The origin is failing', traffic];
  if (alerts.length) return [alerts.some(a => a.severity === 'critical') ? 'bad' : 'warn', `${plural(alerts.length, 'alert')} firing`, traffic];
  if (now.arrivals) return ['good', 'No flood', `${traffic} No alert is firing.`];
  return Object.keys(chart.series).length ? ['', 'Idle', traffic] : ['', 'Waiting for requests', 'Traffic shows here a few seconds after it arrives.'];
}

const figure = (name, rate, note) => el('div.card', el('dt', name), el('dd.value', count(rate), el('span.note', '/s')), el('dd.note', note));

export function renderStatus(overview) {
  const {now, instances} = overview;
  say(...describe(overview));
  show(byId('alerts'), [...Map.groupBy(overview.alerts, a => a.name).values()].map(([a, ...others]) => el('li',
    el(`span.tag.${a.severity === 'critical' ? 'bad' : 'warn'}`, a.severity),
    el('span', el('b', `${[a, ...others].map(each => each.resource).join(', ')}: `), a.summary),
    el('span.note', `${a.name}, for ${between(a.since, overview.at)}`))));
  const ofArrivals = rate => `${percent(rate, now.arrivals)} of arrivals`;
  show(byId('figures'),
    figure('Arriving', now.arrivals, overview.fleet === 'unreachable'
      ? el('span.bad', 'this instance only: Redis is away') : `on ${plural(instances.length, 'instance')}`),
    figure('Stopped', now.stopped, ofArrivals(now.stopped)),
    figure('Served from cache', now.cached, ofArrivals(now.cached)),
    figure('Reaching the origin', now.origin, describeOrigin(now)));
}

export function renderLost(error, last) {
  say('bad', 'Disconnected', `${error.message}. Trying again.${last ? ` The figures below are from ${clock(last.at)}.` : ''}`);
}

// Forward-auth sees no responses, so its requests have neither a status nor a latency.
function describeOrigin(now) {
  if (!now.origin) return 'no load';
  const observedRate = now.outcomes.filter(o => o.layer === 'origin' && o.reason !== 'unobserved').reduce((total, o) => total + o.rate, 0);
  return observedRate ? `${percent(now.origin_absent, observedRate)} absent, ${millis(now.origin_ms)} each` : 'responses not observed';
}
