#!/usr/bin/env node
'use strict';

function parseCSV(text) {
  const rows = [];
  let row = [];
  let field = '';
  let inQuotes = false;

  for (let i = 0; i < text.length; i++) {
    const char = text[i];
    if (inQuotes) {
      if (char === '"' && text[i + 1] === '"') { field += '"'; i++; }
      else if (char === '"') inQuotes = false;
      else field += char;
    } else if (char === '"') inQuotes = true;
    else if (char === ',') { row.push(field); field = ''; }
    else if (char === '\n') { rows.push([...row, field]); row = []; field = ''; }
    else if (char !== '\r') field += char;
  }
  if (field || row.length) rows.push([...row, field]);
  return rows;
}

const [headers, ...rows] = parseCSV(input.csv);
const records = rows.map((row) =>
  Object.fromEntries(headers.map((h, i) => [h, row[i] !== '' && !isNaN(row[i]) ? Number(row[i]) : row[i]]))
);
console.log(JSON.stringify(records, null, 2));
