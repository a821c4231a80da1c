enum TaxClass {
  Standard = 'standard',
  Reduced = 'reduced',
}

interface LineItem {
  description: string;
  quantity: number;
  unitCents: number;
  tax: TaxClass;
}

const RATES: Record<TaxClass, number> = { [TaxClass.Standard]: 0.19, [TaxClass.Reduced]: 0.07 };

export default function invoice(data: { currency: string; locale: string; items: LineItem[] }) {
  const format = (cents: number): string =>
    new Intl.NumberFormat(data.locale, { style: 'currency', currency: data.currency }).format(cents / 100);
  const net = data.items.reduce<number>((sum, i) => sum + i.quantity * i.unitCents, 0);
  const tax = data.items.reduce<number>((sum, i) => sum + Math.round(i.quantity * i.unitCents * RATES[i.tax]), 0);
  return { net: format(net), tax: format(tax), total: format(net + tax) };
}
