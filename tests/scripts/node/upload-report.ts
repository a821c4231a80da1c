type Row = Record<string, string | number>;

const escape = (value: Row[string]): string => (/[",\n]/.test(String(value)) ? `"${String(value).replace(/"/g, '""')}"` : String(value));
const toCsv = (rows: Row[]): string => [Object.keys(rows[0]), ...rows.map(Object.values)].map((r) => r.map(escape).join(',')).join('\n');

export default async function upload({ baseUrl, rows }: { baseUrl: string; rows: Row[] }): Promise<unknown> {
  const form = new FormData();
  form.append('title', 'Stock report');
  form.append('file', new Blob([toCsv(rows)], { type: 'text/csv' }), 'stock.csv');

  const response = await fetch(`${baseUrl}/upload`, { method: 'POST', body: form });
  if (!response.ok) throw new Error(`Upload failed: ${response.status} ${await response.text()}`);
  return response.json();
}
