// Group sales by region and report the totals, highest first
const totals = input.sales.reduce((acc, { region, amount }) => {
  acc[region] = (acc[region] ?? 0) + amount;
  return acc;
}, {});

const usd = new Intl.NumberFormat('en-US', { style: 'currency', currency: 'USD' });

return Object.entries(totals)
  .sort(([, a], [, b]) => b - a)
  .map(([region, total]) => ({ region, total: usd.format(total) }));
