export function slugify(text) {
  return text
    .normalize('NFD')
    .replace(/\p{Diacritic}/gu, '')
    .toLowerCase()
    .replaceAll('&', 'and')
    .replace(/[^a-z0-9]+/g, '-')
    .replace(/^-+|-+$/g, '');
}

export default ({ titles }) =>
  titles
    .map((title) => title.trim())
    .toSorted((a, b) => a.localeCompare(b, 'en', { numeric: true, sensitivity: 'base' }))
    .map((title) => ({ title, slug: slugify(title) }));
