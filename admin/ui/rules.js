// The rules: the list, the editor, and the button that blocks a client.

import {act, actionButton, pendingNote} from './actions.js';
import {call} from './api.js';
import {byId, el, empty, show, table} from './dom.js';
import {between, count, duration} from './format.js';

const blockSeconds = 3600;
const tones = {deny: 'bad', limit: 'warn', allow: 'good'};

const put = body => call('POST', 'v1/rules', body);
const remove = id => call('DELETE', `v1/rules/${encodeURIComponent(id)}`);
const removal = (id, said) => async () => ({said: said + pendingNote(await remove(id))});

// blockButton denies an address, or a user, on every resource.
export function blockButton(overview, who, client) {
  // A key that was cut to length, or a Unix socket, names nobody that a rule could match.
  if (client.endsWith('…') || (who === 'clients' && client === 'unix')) return null;
  const rule = {[who === 'users' ? 'user' : 'address']: client, action: 'deny'};
  const blocked = overview.rules.rules.some(r => r.rule.action === 'deny' && conditions(r.rule) === conditions(rule));
  if (blocked) return el('span.tag.bad', 'Blocked');
  return actionButton(overview, 'Block', `Block ${client} for an hour`, async () => {
    const edit = await put(JSON.stringify({...rule, expires_in: blockSeconds, note: 'Blocked from the dashboard'}));
    const effect = overview.rules.shadow ? 'would be blocked, but the rules are in shadow mode' : 'is blocked for an hour';
    return {said: `${client} ${effect}.${pendingNote(edit)}`, undo: removal(edit.rules[0].id, `${client} is no longer blocked.`)};
  });
}

function conditions(rule) {
  return [
    rule.resource && `resource ${rule.resource}`,
    rule.pattern && `ID ${rule.pattern}`,
    rule.address && `address ${rule.address.replace(/^([\d.]+)\/32$/, '$1')}`,
    rule.user && `user ${rule.user}`,
    rule.header && `header ${rule.header}${rule.header_value ? `: ${rule.header_value}` : ''}`,
    rule.threshold && `over ${count(rule.threshold)} in ${duration(rule.time_window)}${rule.per ? ` per ${rule.per}` : ''}`,
  ].filter(Boolean).join(', ') || 'every request';
}

const effect = rule => [rule.action, rule.limit, rule.ttl && duration(rule.ttl)].filter(Boolean).join(' ');

function deleteButton(overview, rule) {
  return actionButton(overview, 'Delete', `Delete the rule ${rule.id}`, async () => ({
    ...await removal(rule.id, `The rule ${rule.id} is deleted.`)(),
    undo: rule.header_value === '(hidden)' ? null : async () => ({said: `The rule ${rule.id} is back.${pendingNote(await put(JSON.stringify(rule)))}`}),
  }));
}

export function renderRules(overview) {
  const {rules} = overview;
  byId('rule-editor').hidden = !rules || !overview.writable;
  byId('rules-note').textContent = !rules ? '' : [
    rules.shadow && 'shadow mode',
    rules.pending && 'edits are waiting for Redis',
    rules.unreadable && `${rules.unreadable} unreadable here`,
    rules.total > rules.rules.length && `the ${rules.rules.length} most matched of ${count(rules.total)}`,
    `version ${rules.version}`,
  ].filter(Boolean).join(' · ');
  show(byId('rules'), !rules ? empty('The rules layer is off.') : table(rules.rules, [
    ['Action', '', ({rule}) => el(`span.tag.${tones[rule.action] ?? ''}`, effect(rule))],
    ['Matches', 'prose', ({rule}) => [el('span', {title: rule.id}, conditions(rule)), rule.note && el('div.note', rule.note)]],
    ['Hits here', 'number', ({hits}) => count(hits)],
    ['Ends in', 'number', ({rule}) => rule.expires_at ? between(overview.at, rule.expires_at) : el('span.note', 'never')],
    ['', 'number', ({rule, in_config}) => in_config ? el('span.note', 'in config') : deleteButton(overview, rule)],
  ], 'No rule is in force.'));
}

byId('rule-form').addEventListener('submit', async event => {
  event.preventDefault();
  const edit = await put(byId('rule-text').value).catch(error => error);
  byId('rule-error').textContent = edit instanceof Error ? edit.message : '';
  if (edit instanceof Error) return;
  event.target.reset();
  act(() => ({said: `In force as version ${edit.version}.${pendingNote(edit)}`}));
});
