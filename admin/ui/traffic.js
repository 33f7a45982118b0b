// Who asks for what: clients, IDs and recent rejections.

import {button, byId, dot, el, key, show, table} from './dom.js';
import {explain} from './explain.js';
import {clock, count, percent, words} from './format.js';
import {colourOf} from './layers.js';
import {blockButton} from './rules.js';

const counts = [
  ['Requests', 'number', hot => count(hot.requests)],
  ['Stopped', 'number', hot => el(hot.stopped ? 'span' : 'span.note', percent(hot.stopped, hot.requests))],
];

const idButton = (resource, id) => button('key', id, `Explain ${id} of ${resource}`, () => explain(resource, id));

export function renderTraffic(overview) {
  const {traffic} = overview;
  const several = overview.resources.filter(r => r.shown && r.has_ids).length > 1;
  const resource = several && ['Resource', 'note', row => row.resource];

  const who = byId('who').querySelector(':checked').value;
  show(byId('clients'), table(traffic[who], [
    [who === 'users' ? 'User' : 'Address', 'wide', hot => key(hot.key)],
    ...counts,
    overview.rules && ['', 'number', hot => blockButton(overview, who, hot.key)],
  ], who === 'users' ? 'No user stands out in the last minute.' : 'No client stands out in the last minute.'));

  const ids = [['ID', 'wide', hot => idButton(hot.resource, hot.key)], resource, ...counts];
  show(byId('absent'), table(traffic.absent, ids, 'No absent ID stands out in the last minute.'));
  show(byId('hot'), table(traffic.ids, ids, 'No ID stands out in the last minute.'));

  show(byId('recent'), table(traffic.recent, [
    ['Time', 'note', r => clock(r.at)],
    ['Layer', '', r => [dot(colourOf(r.layer)), r.layer, el('span.note', ` ${words(r.reason)} `), r.shadow && el('span.tag', 'shadow')]],
    ['Request', 'wide', r => [el('span.note', `${r.method} ${r.resource} `), r.id && key(r.id)]],
    ['Client', '', r => key(r.client)],
  ], 'Nothing was rejected in the last 15 minutes.'));
}
