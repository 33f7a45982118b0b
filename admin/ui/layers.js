// The layers in the order of a request's way, each with the colour that it has everywhere.

export const layers = {
  validate: {colour: '#a578e8', does: 'malformed IDs'},
  rules: {colour: '#e0609f', does: 'live rules'},
  ratelimit: {colour: '#f0a020', does: 'too many requests'},
  fingerprint: {colour: '#b5b82e', does: 'repeated requests'},
  abuse: {colour: '#d9682b', does: 'scanners'},
  bloomgate: {colour: '#3d8bf2', does: 'unknown IDs'},
  negcache: {colour: '#45c1e0', does: 'remembered answers'},
  shed: {colour: '#9a7b66', does: 'overload'},
};

export const cachedColour = '#8fd3b0';

export const origin = {
  found: {colour: '#22a565'},
  absent: {colour: '#e5484d'},
  error: {colour: '#7c8796'},
  unobserved: {colour: '#2f9fb5'},
};

export const colourOf = layer => layers[layer]?.colour ?? origin.error.colour;

export const sum = (items, field) => items.reduce((total, item) => total + item[field], 0);
