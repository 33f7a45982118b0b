// The abuse layer's blocks.

import {actionButton, pendingNote} from './actions.js';
import {call, resourcePath} from './api.js';
import {byId, el, empty, key, show, table} from './dom.js';
import {between, count, words} from './format.js';

const evidence = block => (block.features ?? []).slice(0, 3).map(f => `${words(f.name)} ${count(f.value)}`).join(', ');

function liftButton(overview, {resource, client, reason}) {
  return actionButton(overview, 'Lift', `Lift the ${words(reason)} block of ${client} on ${resource}`, async () => {
    const lifted = await call('DELETE', resourcePath(resource, `blocks?client=${encodeURIComponent(client)}`));
    return {said: `The block of ${client} is lifted.${pendingNote(lifted)}`};
  });
}

export function renderBlocks(overview) {
  const {abuse} = overview;
  byId('blocks-note').textContent = abuse?.total > abuse?.blocks.length ? `the newest ${abuse.blocks.length} of ${count(abuse.total)}` : '';
  show(byId('blocks'), !abuse ? empty('The abuse layer is off.') : table(abuse.blocks, [
    ['Client', 'prose', b => [key(b.client), ' ', b.shadow && el('span.tag', 'shadow'), el('div.note', `${b.resource}, ${words(b.reason)}: ${evidence(b)}`)]],
    ['Ends in', 'number', b => between(overview.at, b.until)],
    ['', 'number', b => liftButton(overview, b)],
  ], 'No client is blocked.'));
}
