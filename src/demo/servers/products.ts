import { z } from 'zod';

export const productSchema = z.object({
  id: z.string(),
  name: z.string(),
  price: z.int().describe('In whole US dollars.'),
  description: z.string(),
});

export type Product = z.output<typeof productSchema>;

export const PRODUCTS: Product[] = [
  { id: 'mug', name: 'Stoneware mug', price: 18, description: 'Keeps coffee or tea warm through a long morning.' },
  { id: 'grinder', name: 'Hand grinder', price: 45, description: 'Steel burrs, for fresh coffee at home or hiking.' },
  { id: 'lantern', name: 'Camp lantern', price: 32, description: 'A week of warm light for camping and hiking.' },
  { id: 'herbs', name: 'Windowsill herb kit', price: 24, description: 'Basil, thyme and mint, for cooking.' },
  { id: 'atlas', name: 'Star atlas', price: 38, description: 'A book of the night sky, month by month.' },
];

export const findProduct = (id: string): Product | undefined => PRODUCTS.find((product) => product.id === id);

/** The products that mention any word of `query`; all of them if it has none. */
export function searchProducts(query: string): Product[] {
  const words = query.toLowerCase().trim().split(/\s+/);
  return PRODUCTS.filter(({ name, description }) =>
    words.some((word) => `${name} ${description}`.toLowerCase().includes(word)),
  );
}

export const describeProduct = ({ id, name, price }: Product): string => `${name} ($${price}, id ${id})`;
