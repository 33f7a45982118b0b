// A stacked time chart on uPlot, with a legend that follows the cursor.

import {dot, el, empty} from './dom.js';
import {clock, compact, count} from './format.js';

// A label too near the right edge would be cut off.
const timeLabels = (plot, ticks) => ticks.map(t => plot.valToPos(t, 'x') > plot.bbox.width / devicePixelRatio - 22 ? '' : clock(t * 1000));

export class StackedChart {
  #box = el('div.plot', {role: 'img'});
  #legend = el('div.legend');
  #empty;
  #plot;
  #series;
  #times = [];
  #values = [];
  #range = [0, 1];

  // series is [{name, label, colour}], from the bottom up.
  constructor(panel, label, series, whenEmpty) {
    this.#series = series;
    this.#empty = empty(whenEmpty);
    this.#box.ariaLabel = label;
    panel.append(this.#box, this.#legend, this.#empty);
    const style = () => getComputedStyle(this.#legend);
    const axis = {stroke: () => style().color, font: `11px ${style().fontFamily}`, ticks: {show: false}, gap: 4};
    this.#plot = new uPlot({
      width: 300, height: 100, padding: [8, 4, 0, 0],
      legend: {show: false},
      cursor: {y: false, points: {show: false}, drag: {x: false, y: false}, sync: {key: 'time'}},
      scales: {x: {range: () => this.#range}, y: {range: (_plot, _min, max) => [0, Math.max(max * 1.08, 1)]}},
      axes: [
        {...axis, size: 22, space: 90, grid: {show: false}, values: timeLabels},
        {...axis, size: 42, space: 28, grid: {stroke: '#8884', width: 1}, values: (_plot, ticks) => ticks.map(compact)},
      ],
      // Each area is drawn down to zero, so the highest goes first and the others cover it.
      series: [{}, ...series.toReversed().map(s => ({fill: s.colour, width: 0, points: {show: false}}))],
      hooks: {setCursor: [() => this.#writeLegend()]},
    }, [[], ...series.map(() => [])], this.#box);
    new ResizeObserver(() => this.#plot.setSize({width: this.#box.clientWidth, height: this.#box.clientHeight})).observe(this.#box);
  }

  // render shows the given number of seconds, or the time since the start if that is less.
  render({times, series}, at, seconds) {
    const end = new Date(at) / 1000;
    const first = times.filter(t => t < end - seconds).length;
    this.#times = times.slice(first);
    this.#values = this.#series.map(s => series[s.name]?.slice(first) ?? this.#times.map(() => 0));
    this.#range = [Math.min(this.#times[0] ?? end, end - 60), end];
    let below = this.#times.map(() => 0);
    const stacked = this.#values.map(values => below = values.map((v, i) => v + below[i]));
    this.#plot.setData([this.#times, ...stacked.toReversed()]);
    this.#empty.hidden = below.some(Boolean);
    this.#writeLegend();
  }

  #writeLegend() {
    const pointed = this.#plot?.cursor.idx;
    const i = Math.min(pointed ?? Infinity, this.#times.length - 1);
    const entries = this.#series.flatMap((s, n) => this.#values[n]?.some(Boolean)
      ? [el('span', dot(s.colour), s.label, el('b', `${count(this.#values[n][i])}/s`))] : []);
    this.#legend.replaceChildren(...entries, el('span.when', entries.length > 0 && pointed != null && clock(this.#times[i] * 1000)));
  }
}
