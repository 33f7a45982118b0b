// Writes numbers and times for people.

const whole = new Intl.NumberFormat('en', {maximumFractionDigits: 0});
const fine = new Intl.NumberFormat('en', {maximumSignificantDigits: 2});
const short = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 3});

export const compact = n => short.format(n);
export const count = n => (n >= 1e6 ? short : n >= 10 ? whole : fine).format(n);
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

// percent never rounds up to 100%: "all of it" has to mean all.
export function percent(part, total = 1) {
  const p = total ? 100 * part / total : 0;
  if (p > 0 && p < 0.1) return '<0.1%';
  return `${p > 99 && p < 100 ? Math.floor(p * 10) / 10 : count(p)}%`;
}

export const millis = ms => ms > 0 && ms < 0.1 ? '<0.1 ms' : `${count(ms)} ms`;

export function bytes(n) {
  const unit = Math.min(3, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${count(n / 1024 ** unit)} ${['B', 'KiB', 'MiB', 'GiB'][unit]}`;
}

export function duration(seconds) {
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'min']].find(([size]) => seconds >= 1.5 * size) ?? [1, 's'];
  return `${Math.max(0, Math.round(seconds / size))} ${unit}`;
}

// between takes the server's times on both sides, so that the browser's clock does not matter.
export const between = (from, to) => duration((new Date(to) - new Date(from)) / 1000);

export const clock = time => new Date(time).toLocaleTimeString('en-GB');

export const words = name => name.replaceAll('_', ' ');
