// One card for each filter, cache and shedder, and one for Redis.

import {actionButton} from './actions.js';
import {call, resourcePath} from './api.js';
import {byId, el, facts, show} from './dom.js';
import {bytes, compact, count, duration, millis, percent} from './format.js';

const card = (title, resource, [tone, state], ...body) => el('section.card',
  el('header', el('h2', title, resource && el('span.note', ` ${resource}`)), el(`span.tag.${tone}`, state)), body);

const odds = rate => rate < 1e-9 ? 'none' : rate > 0.01 ? percent(rate) : `1 in ${compact(1 / rate)}`;

function filterCard(overview, {name, filter: f}) {
  const state = f.error ? ['bad', 'Load failed'] : !f.loaded ? ['warn', 'Loading'] : !f.sure ? ['warn', 'Unsure']
    : f.over_target ? ['warn', 'Over target'] : ['good', 'Sure'];
  return card('Filter', name, state,
    f.error && el('p.bad', f.error),
    f.loaded && facts([
      ['IDs', `${count(f.ids)} in ${bytes(f.bytes)}`],
      ['Fill and age', `${percent(f.fill)}, ${duration(f.age_seconds)}`],
      ['False positives, target', odds(f.target_rate)],
      ['Expected', odds(f.expected_rate)],
      ['Measured', odds(f.measured_rate)],
      ['Unannounced rows', count(f.found_behind)],
    ]),
    actionButton(overview, 'Rebuild now', `Rebuild the filter of ${name}`, async () => {
      const rebuilt = await call('POST', resourcePath(name, 'rebuild'));
      return {said: `The filter of ${name} is rebuilt, with ${count(rebuilt.ids)} IDs.`};
    }));
}

function cacheCard({name, sure, redis, cache: c}) {
  const entries = c.present_entries + c.absent_entries;
  const lookups = c.memory_hits + c.redis_hits + c.other_hits + c.misses;
  return card('Cache', name, sure ? ['good', 'Sure'] : ['warn', 'Unsure'], facts([
    ['Lookups since the start', count(lookups)],
    ['Hits in memory', percent(c.memory_hits, lookups)],
    redis && ['Hits in Redis', percent(c.redis_hits, lookups)],
    ['Misses', percent(c.misses, lookups)],
    ['Present entries', `${count(c.present_entries)} in ${bytes(c.present_bytes)}`],
    ['Absent entries', `${count(c.absent_entries)} in ${bytes(c.absent_bytes)}`],
    ['Absent share', percent(c.absent_entries, entries)],
  ]));
}

function shedCard({name, shed: s}) {
  const broken = s.breaker && s.breaker !== 'closed';
  return card('Shedding', name, broken ? ['bad', `Breaker ${s.breaker}`] : s.queued ? ['warn', 'Queueing'] : ['good', 'Has room'], facts([
    s.limit && ['In the origin', `${count(s.in_flight)} of ${count(s.limit)}`],
    s.limit && ['Waiting', count(s.queued)],
    ['Breaker', s.breaker || 'off'],
  ]));
}

function redisCard({now}, resources) {
  const links = resources.map(r => r.redis).filter(Boolean);
  if (!links.length) return card('Redis', '', ['', 'Not used'], el('p.note', 'Limits, filter and cache are kept in this process alone.'));
  return card('Redis', '', links.every(r => r.up) ? ['good', 'Up'] : ['bad', 'Down'], facts([
    ['Calls', `${count(now.redis_calls)}/s`],
    ['Mean latency', millis(now.redis_ms)],
    ['Failures', `${count(now.redis_failures)}/s`],
    ['Time unsure', duration(Math.max(...links.map(r => r.unsure_seconds)))],
    ['Announces waiting', count(links.reduce((n, r) => n + r.overdue, 0))],
  ]));
}

export function renderHealth(overview) {
  const resources = overview.resources.filter(r => r.shown);
  show(byId('health'),
    resources.flatMap(r => [r.filter && filterCard(overview, r), r.cache && cacheCard(r), r.shed && shedCard(r)]),
    redisCard(overview, resources));
}
