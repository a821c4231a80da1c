const STOP_WORDS = new Set(['the', 'a', 'and']);

const counts = new Map();
for (const [word] of input.text.toLowerCase().matchAll(/[\p{L}']+/gu)) {
  if (!STOP_WORDS.has(word)) counts.set(word, (counts.get(word) ?? 0) + 1);
}

const top = [...counts].sort((a, b) => b[1] - a[1] || a[0].localeCompare(b[0])).slice(0, input.top);
const plural = new Intl.PluralRules('en-US');
const list = new Intl.ListFormat('en', { style: 'long', type: 'conjunction' });

return `Most common: ${list.format(top.map(([w, n]) => `${w} (${n} ${plural.select(n) === 'one' ? 'time' : 'times'})`))}`;
