// One bar for each layer: grey for what it lets through, colour for what ends there.

import {byId, coloured, el, show} from './dom.js';
import {count, percent, words} from './format.js';
import {cachedColour, layers, origin, sum} from './layers.js';

const passing = 'var(--edge)';

function stage(kind, name, note, figure, parts, total) {
  const bars = parts.filter(([rate]) => rate > total * 1e-9).map(([rate, colour]) => {
    const bar = coloured(el('span'), colour);
    bar.style.width = `${100 * rate / total}%`;
    return bar;
  });
  return el(`li.${kind}`, el('span.name', name), el('span.note', {title: note}, note), el('span.rate', figure), el('div.track', bars));
}

function reasons(outcomes) {
  const ended = outcomes.filter(o => o.rate).sort((a, b) => b.rate - a.rate);
  const parts = ended.map(o => words(o.reason) + (ended.length > 1 ? ` ${count(o.rate)}` : ''));
  const shadowed = sum(outcomes, 'shadowed');
  return [...parts, ...shadowed ? [`shadow would stop ${count(shadowed)}`] : []].join(' · ');
}

export function renderFunnel({now, resources}) {
  const total = now.arrivals;
  const at = layer => now.outcomes.filter(o => o.layer === layer);
  const stages = [stage('major', 'Arrivals', '', count(total), [[total, passing]], total)];
  let left = total;
  for (const [name, {colour, does}] of Object.entries(layers)) {
    const outcomes = at(name), ended = sum(outcomes, 'rate'), stopped = sum(outcomes.filter(o => o.stops), 'rate');
    const on = resources.some(r => r.shown && r.layers.includes(name));
    left -= ended;
    stages.push(stage(ended ? '' : 'quiet', name, reasons(outcomes) || does,
      ended ? [el('span.note', `${percent(ended, total)}\u2002`), `−${count(ended)}`] : on ? '0' : 'off',
      [[left, passing], [ended - stopped, cachedColour], [stopped, colour]], total));
  }
  stages.push(stage('major', 'Origin', reasons(at('origin')), count(now.origin), at('origin').map(o => [o.rate, origin[o.reason].colour]), total));
  show(byId('funnel'), stages);
}
