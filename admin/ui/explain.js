// The box that says what Sluice knows of one ID.

import {call, resourcePath} from './api.js';
import {byId, el, empty, facts, key, options} from './dom.js';
import {clock} from './format.js';

let asked = 0;

function cached(cache) {
  if (!cache) return 'the cache is off';
  const entries = cache.entries.map(e => el('div', [
    e.absent ? 'absent' : 'present', e.stale && 'stale', !e.shared && 'for one client', e.level === 'redis' ? 'in Redis' : 'in memory', `until ${clock(e.until)}`,
  ].filter(Boolean).join(', ')));
  return [...entries.length ? entries : ['nothing'], cache.error && el('div.bad', cache.error)];
}

function describe(e) {
  const {filter, source} = e;
  return [el('p.verdict', e.summary), e.valid && facts([
    ['Canonical form', key(e.id)],
    ['In the filter', !filter ? 'there is none' : !filter.loaded ? 'still loading' : `${filter.has ? 'yes' : 'no'}${filter.sure ? '' : ', and unsure'}`],
    ...filter?.loaded && !filter.has ? [['Evidence for a 404', [filter.proof && `proof: ${filter.proof}`, filter.verification && `verification: ${filter.verification}`].filter(Boolean).join(', ') || 'none']] : [],
    ['Cached', cached(e.cache)],
    ['The source', !source ? 'cannot be asked about one ID' : source.error ? el('span.bad', source.error) : source.has ? 'has it' : 'does not have it'],
  ])].filter(Boolean);
}

export async function explain(resource, id) {
  byId('explain-resource').value = resource;
  byId('explain-id').value = id;
  byId('explain-id').focus();
  const turn = ++asked;
  const content = await call('GET', resourcePath(resource, `explain?id=${encodeURIComponent(id)}`))
    .then(describe, error => [el('p.bad', error.message)]);
  if (turn !== asked) return;
  byId('explanation').replaceChildren(...content);
  byId('explanation').scrollIntoView({block: 'nearest'});
}

export function renderExplain({resources}) {
  const names = resources.filter(r => r.has_ids).map(r => [r.name, r.name]);
  options(byId('explain-resource'), names);
  byId('explain-form').hidden = !names.length;
  if (!asked) {
    byId('explanation').replaceChildren(empty(names.length
      ? 'See whether an ID is valid, in the filter, cached, and in the database.' : 'No resource has IDs.'));
  }
}

byId('explain-form').addEventListener('submit', event => {
  event.preventDefault();
  explain(byId('explain-resource').value, byId('explain-id').value);
});
