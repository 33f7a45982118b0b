// The fleet's members.

import {byId, el, show, table} from './dom.js';
import {between, count} from './format.js';

const notes = {
  summed: 'summed through Redis',
  unreachable: 'Redis is away, so the others cannot be seen',
  alone: 'no Redis, so no fleet',
};

const state = i => i.redis_down ? el('span.tag.bad', 'Redis down') : i.unsure ? el('span.tag.warn', 'Unsure') : el('span.tag.good', 'Healthy');

export function renderInstances({instances, fleet, at}) {
  byId('fleet-note').textContent = notes[fleet];
  show(byId('instances'), table(instances, [
    ['Instance', '', i => [i.name, i.self && el('span.note', ' this one')]],
    ['State', '', state],
    ['Up for', 'number', i => between(i.started, at)],
    ['Arriving', 'number', i => `${count(i.arrivals)}/s`],
    ['Reaching the origin', 'number', i => `${count(i.origin)}/s`],
  ]));
}
