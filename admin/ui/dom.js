// Builds elements. Strings only ever become text nodes, so a client's ID cannot become markup.

export const byId = id => document.getElementById(id);

// el('td.number.warn', {title: 'x'}, child, …). Children that are null, false or '' are left out.
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) Object.assign(node, children.shift());
  node.append(...children.flat().filter(child => child || child === 0));
  return node;
}

export function coloured(node, colour) {
  node.style.setProperty('--colour', colour);
  return node;
}

export const dot = colour => coloured(el('span.dot'), colour);
export const key = text => el('span.key', {title: text}, text);
export const empty = text => el('p.empty', text);

// facts([[name, value], …]) skips entries that are false.
export const facts = pairs => el('dl.facts', pairs.filter(Boolean).flatMap(([name, value]) => [el('dt', name), el('dd', value)]));

// A column is [heading, class, row => content], or false to leave it out.
export function table(rows, columns, whenEmpty) {
  if (!rows.length) return empty(whenEmpty);
  columns = columns.filter(Boolean);
  return el('table.list',
    el('thead', el('tr', columns.map(([heading, kind]) => el(`th.${kind}`, {scope: 'col'}, heading)))),
    el('tbody', rows.map(row => el('tr', columns.map(([, kind, cell]) => el(`td.${kind}`, cell(row)))))));
}

// show replaces a panel's content without getting in the reader's way: rows do not move under a
// pointer that is about to click, selected text stays, and the keyboard keeps its place.
export function show(panel, ...content) {
  const selection = getSelection();
  if (!selection.isCollapsed && panel.contains(selection.anchorNode)) return;
  if (matchMedia('(hover: hover)').matches && panel.querySelector('button:hover:not([data-used], :disabled)')) return;
  const focused = panel.contains(document.activeElement) && document.activeElement.ariaLabel;
  panel.replaceChildren(...content.flat().filter(Boolean));
  if (focused) [...panel.querySelectorAll('button')].find(b => b.ariaLabel === focused)?.focus({preventScroll: true});
}

// button's label must be unique in its panel: show finds the button again by it.
export function button(selector, text, label, action) {
  const node = el(`button.${selector}`, {type: 'button', ariaLabel: label, title: label}, text);
  node.addEventListener('click', () => {
    node.dataset.used = '';
    action();
  });
  return node;
}

// options fills a select, and leaves it alone if nothing changed, since it may be open.
export function options(select, pairs) {
  if (JSON.stringify([...select.options].map(o => [o.value, o.text])) === JSON.stringify(pairs)) return;
  const chosen = select.value;
  select.replaceChildren(...pairs.map(([value, text]) => new Option(text, value, false, value === chosen)));
}
