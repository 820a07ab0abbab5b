// The shop's MCP Apps widget. It holds no workflow of its own: each result's `_meta["toolgate/state"]` picks the
// screen, and a button works only while its tool is among those that can be called.

const view = {
  step: undefined,
  tools: [],
  query: '',
  products: [],
  cart: [],
  order: undefined,
  error: '',
  busy: false,
};

// The host, over postMessage.

const waiting = new Map();
let lastId = 0;

const post = (message) => parent.postMessage({ jsonrpc: '2.0', ...message }, '*');

const request = (method, params) =>
  new Promise((resolve, reject) => {
    waiting.set(++lastId, ({ result, error }) => (error ? reject(new Error(error.message)) : resolve(result)));
    post({ id: lastId, method, params });
  });

addEventListener('message', ({ source, data }) => {
  if (source !== parent || data?.jsonrpc !== '2.0') return;
  const { id, method, params } = data;
  if (method === undefined) {
    waiting.get(id)?.(data);
    waiting.delete(id);
  } else if (method === 'ui/notifications/tool-result') update({ error: '', ...newsOf(params) });
  else if (method === 'ui/notifications/host-context-changed') applyTheme(params);
  else if (method === 'ping' || method === 'ui/resource-teardown') post({ id, result: {} });
  else if (id !== undefined) post({ id, error: { code: -32601, message: 'Method not found' } });
});

function applyTheme({ theme }) {
  if (theme) document.documentElement.style.colorScheme = theme;
}

const callTool = (name, args) => request('tools/call', { name, arguments: args });

/** What a result changes in the view. */
const newsOf = ({ isError, content, structuredContent, _meta }) => ({
  ...(isError ? { error: content[0].text } : structuredContent),
  ..._meta?.['toolgate/state'],
});

async function press(tool, args) {
  update({ busy: true, error: '' });
  try {
    const news = newsOf(await callTool(tool, args));
    // The model may have changed the cart meanwhile, and only the shop's own results carry it.
    const stale = !news.cart && news.tools?.includes('search_products');
    update({ ...news, ...(stale && newsOf(await callTool('search_products', { query: view.query }))), busy: false });
  } catch (error) {
    update({ error: error.message, busy: false });
  }
}

// The screens. `append` keeps every string as text.

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

const button = (className, label, tool, args = {}) =>
  Object.assign(element('button', className, label), {
    disabled: view.busy || !view.tools.includes(tool),
    onclick: () => press(tool, args),
  });

const row = ({ name, description, price }, ...actions) =>
  element(
    'li',
    '',
    element('div', 'grow', element('strong', '', name), element('p', 'quiet', description)),
    `$${price}`,
    ...actions,
  );

const offer = (product) => row(product, button('', 'Add', 'add_to_cart', { id: product.id }));

const footer = (text, action) => element('footer', '', element('span', 'grow', text), action);

const SCREENS = {
  interview: ({ order }) => [
    element('h1', '', order ? 'Thank you' : 'Who is the gift for?'),
    element('p', '', order ? `Order ${order.id} is placed, for $${order.total}.` : 'Tell the assistant about them.'),
  ],
  browsing: ({ query, products, cart }) => [
    element('h1', '', query ? `Gifts for “${query}”` : 'Gifts'),
    products.length > 0 ? element('ul', '', ...products.map(offer)) : element('p', 'quiet', 'Nothing found.'),
    footer(`${cart.length} in the cart`, button('primary', 'Go to checkout', 'begin_checkout')),
  ],
  checkout: ({ products, cart }) => [
    element('h1', '', cart.length > 0 ? 'Your cart' : 'Add a gift first'),
    element('ul', '', ...(cart.length > 0 ? cart.map((product) => row(product)) : products.map(offer))),
    footer(`Total $${cart.reduce((sum, { price }) => sum + price, 0)}`, button('primary', 'Pay', 'checkout')),
  ],
};

function update(change) {
  Object.assign(view, change);
  const screen = Object.hasOwn(SCREENS, view.step) ? SCREENS[view.step] : SCREENS.browsing;
  const alert = Object.assign(element('p', 'error', view.error), { role: 'alert' });
  document.querySelector('main').replaceChildren(...screen(view), alert);
}

const { hostContext } = await request('ui/initialize', {
  appInfo: { name: 'giftgenius', version: '1.0.0' },
  appCapabilities: {},
  protocolVersion: '2026-01-26',
});
applyTheme(hostContext);
post({ method: 'ui/notifications/initialized' });
new ResizeObserver(() =>
  post({ method: 'ui/notifications/size-changed', params: { height: document.body.offsetHeight } }),
).observe(document.body);
