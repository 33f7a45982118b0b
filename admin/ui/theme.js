// The theme follows the system until the button chooses one.

import {byId} from './dom.js';

const root = document.documentElement;
const system = matchMedia('(prefers-color-scheme: dark)');
const other = () => (root.dataset.theme ?? (system.matches ? 'dark' : 'light')) === 'dark' ? 'light' : 'dark';

export function startTheme(redraw) {
  const apply = () => {
    const chosen = localStorage.getItem('sluice.theme');
    if (chosen) root.dataset.theme = chosen;
    byId('theme').textContent = other() === 'dark' ? 'Dark' : 'Light';
    redraw();
  };
  byId('theme').addEventListener('click', () => {
    localStorage.setItem('sluice.theme', other());
    apply();
  });
  system.addEventListener('change', apply);
  apply();
}
