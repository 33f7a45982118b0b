// Runs the operator's changes and says how they went.

import {button, byId, el} from './dom.js';

let timer;

function toast(...content) {
  byId('toast').replaceChildren(...content.filter(Boolean));
  clearTimeout(timer);
  timer = setTimeout(() => byId('toast').replaceChildren(), 30000);
}

// act runs change, which returns {said, undo}; undo is another change, and is optional.
export async function act(change) {
  try {
    const {said, undo} = await change();
    toast(el('span', said), undo && button('small', 'Undo', 'Undo', () => act(undo)));
  } catch (error) {
    toast(el('span.bad', `That failed: ${error.message}`));
  }
  dispatchEvent(new Event('sluice:changed'));
}

export function actionButton(overview, text, label, change) {
  const node = button('small', text, label, () => {
    node.disabled = true;
    act(change);
  });
  if (!overview.writable) Object.assign(node, {disabled: true, title: 'Set an admin token to make changes'});
  return node;
}

export const pendingNote = ({pending}) => pending ? ' Other instances will hear of it when Redis is back.' : '';
