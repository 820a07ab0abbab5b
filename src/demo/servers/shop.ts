import { randomUUID } from 'node:crypto';
import { type CallToolResult, McpServer } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { listen, type RunningServer } from './listen.ts';
import { describeProduct, findProduct, PRODUCTS, type Product, productSchema, searchProducts } from './products.ts';
import { answer, failure } from './results.ts';
import { withSessions } from './sessions.ts';
import { CALLED_BY_WIDGET, registerWidget, SHOWN_IN_WIDGET } from './widget.ts';

const READS = { readOnlyHint: true, openWorldHint: false };
const WRITES = { destructiveHint: false, openWorldHint: false };

const productId = z.object({ id: z.string().describe('A product id from search_products.') });
const products = z.array(productSchema);

/** Starts GiftGenius's shop: a 2025-era MCP server that keeps each customer's answers and cart in their session. */
export const startShop = (): Promise<RunningServer> => listen(withSessions(createShop));

function createShop(): McpServer {
  const server = new McpServer({ name: 'giftgenius-shop', version: '1.0.0' });
  const cart: Product[] = [];
  registerInterview(server);
  registerCatalog(server, cart);
  registerCart(server, cart);
  registerWidget(server);
  return server;
}

function registerInterview(server: McpServer): void {
  const answers = new Map<string, string>();
  server.registerTool(
    'save_preference',
    {
      description: 'Note one thing about the gift: who it is for, an interest or the budget.',
      inputSchema: z.object({ key: z.string().describe('Such as recipient, interests or budget.'), value: z.string() }),
      annotations: { ...WRITES, idempotentHint: true },
    },
    ({ key, value }) => answer(`Noted ${key}: ${value}.`, { preferences: Object.fromEntries(answers.set(key, value)) }),
  );
  server.registerTool(
    'finish_interview',
    { description: 'End the interview, once enough is known to look for gifts.', annotations: WRITES },
    () => answer('The interview is finished.', { preferences: Object.fromEntries(answers) }),
  );
}

function registerCatalog(server: McpServer, cart: Product[]): void {
  server.registerTool(
    'search_products',
    {
      description: 'Find gifts by interest, and show them to the user.',
      inputSchema: z.object({ query: z.string().default('').describe('Such as "coffee". Empty for all gifts.') }),
      outputSchema: z.object({ query: z.string(), products, cart: products }),
      annotations: READS,
      _meta: SHOWN_IN_WIDGET,
    },
    ({ query }) => {
      const found = searchProducts(query);
      return answer(`Found ${found.map(describeProduct).join(', ') || 'nothing'}.`, { query, products: found, cart });
    },
  );
  server.registerTool(
    'get_product_details',
    { description: 'Read about one gift.', inputSchema: productId, annotations: READS },
    withProduct((product) => answer(`${describeProduct(product)}: ${product.description}`, { product })),
  );
  server.registerTool('reindex_catalog', { description: 'Check and count the products.', annotations: WRITES }, () => {
    const { length } = products.parse(PRODUCTS);
    return answer(`The catalog holds ${length} products.`, { indexed: length });
  });
}

function registerCart(server: McpServer, cart: Product[]): void {
  server.registerTool(
    'add_to_cart',
    { description: 'Put one gift in the cart.', inputSchema: productId, annotations: WRITES, _meta: CALLED_BY_WIDGET },
    withProduct((product) => {
      cart.push(product);
      return answer(`Added ${describeProduct(product)} to the cart.`, { cart });
    }),
  );
  server.registerTool(
    'checkout',
    { description: 'Pay for the cart and place the order.', _meta: CALLED_BY_WIDGET },
    () => {
      if (cart.length === 0) return failure('There is nothing to pay for.');
      const items = cart.splice(0);
      const order = { id: randomUUID().slice(0, 8), items, total: items.reduce((sum, { price }) => sum + price, 0) };
      return answer(`Order ${order.id} is placed, for $${order.total}.`, { order, cart });
    },
  );
}

const withProduct =
  (use: (product: Product) => CallToolResult) =>
  ({ id }: { id: string }): CallToolResult => {
    const product = findProduct(id);
    return product ? use(product) : failure(`There is no product with the id "${id}".`);
  };
