// Polls the overview and hands it to the panels.

import {call, signOut} from './api.js';
import {renderBlocks} from './blocks.js';
import {StackedChart} from './chart.js';
import {byId, options} from './dom.js';
import {renderExplain} from './explain.js';
import {renderFunnel} from './funnel.js';
import {renderHealth} from './health.js';
import {renderInstances} from './instances.js';
import {layers, origin} from './layers.js';
import {renderRules} from './rules.js';
import {renderLost, renderStatus} from './status.js';
import {startTheme} from './theme.js';
import {renderTraffic} from './traffic.js';

const pollEvery = 1500;

const charts = [
  new StackedChart(byId('layers-chart'), 'Rejections a second over time, stacked by layer',
    Object.entries(layers).map(([name, {colour}]) => ({name, label: name, colour})), 'Nothing was rejected in this time.'),
  new StackedChart(byId('origin-chart'), 'Requests a second that reached the origin over time',
    Object.entries(origin).map(([label, {colour}]) => ({name: `origin/${label}`, label, colour})), 'Nothing reached the origin in this time.'),
];

let overview, timer, polls = 0, paused = false;

function setLink(state, text) {
  document.body.dataset.link = state;
  byId('link').textContent = text;
}

function render() {
  if (!overview) return;
  document.body.dataset.loaded = '';
  byId('read-only').hidden = overview.writable;
  byId('sign-out').hidden = !overview.writable;
  options(byId('resource'), [['', 'All resources'], ...overview.resources.map(r => [r.name, r.name])]);
  if (document.body.dataset.link !== 'lost') renderStatus(overview);
  for (const panel of [renderFunnel, renderTraffic, renderHealth, renderExplain, renderRules, renderBlocks, renderInstances]) panel(overview);
  for (const chart of charts) chart.render(overview.chart, overview.at, Number(byId('range').querySelector(':checked').value));
}

async function poll() {
  clearTimeout(timer);
  const turn = ++polls;
  const resource = byId('resource').value;
  const answer = await call('GET', `v1/overview?resource=${encodeURIComponent(resource)}`).catch(error => error);
  if (turn !== polls) return;
  if (answer.status === 404 && resource) { // a reload removed the resource
    byId('resource').value = '';
    return poll();
  }
  if (!paused && !document.hidden) timer = setTimeout(poll, pollEvery);
  if (answer instanceof Error) {
    setLink('lost', 'Disconnected');
    return renderLost(answer, overview);
  }
  overview = answer;
  setLink(...paused ? ['paused', 'Paused'] : ['live', 'Live']);
  render();
}

function togglePause() {
  paused = !paused;
  byId('pause').ariaPressed = paused;
  if (!paused) return poll();
  clearTimeout(timer);
  polls++;
  setLink('paused', 'Paused');
}

byId('pause').addEventListener('click', togglePause);
byId('sign-out').addEventListener('click', signOut);
byId('resource').addEventListener('change', poll);
byId('range').addEventListener('change', render);
byId('who').addEventListener('change', render);
addEventListener('sluice:changed', poll);
document.addEventListener('visibilitychange', () => document.hidden || paused || poll());
addEventListener('keydown', event => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches('input:not([type=radio]), textarea, select')) return;
  if (event.key === 'p') togglePause();
  if (event.key === '/') {
    event.preventDefault();
    byId('explain-id').focus();
  }
});
startTheme(render);
poll();
