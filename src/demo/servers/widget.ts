import { readFile } from 'node:fs/promises';
import type { McpServer } from '@modelcontextprotocol/server';

const URI = 'ui://giftgenius/shop.html';
const MIME_TYPE = 'text/html;profile=mcp-app';

/** The `_meta` of a tool that the widget may call. Each key stands twice: for MCP Apps hosts and for ChatGPT. */
export const CALLED_BY_WIDGET = { ui: { visibility: ['model', 'app'] }, 'openai/widgetAccessible': true };

/** The `_meta` of a tool whose result the widget shows, and which it calls to refresh that. */
export const SHOWN_IN_WIDGET = {
  ...CALLED_BY_WIDGET,
  ui: { ...CALLED_BY_WIDGET.ui, resourceUri: URI },
  'openai/outputTemplate': URI,
};

const readAsset = (name: string): Promise<string> =>
  readFile(new URL(`../../../web/widget/${name}`, import.meta.url), 'utf8');

/** Hosts load a widget as one document, so its style and script go inline. */
async function readWidget(): Promise<string> {
  const [style, script] = await Promise.all([readAsset('shop.css'), readAsset('shop.js')]);
  return `<!doctype html><html lang="en"><meta charset="utf-8"><title>GiftGenius</title>
<style>${style}</style><main></main><script type="module">${script}</script></html>`;
}

export function registerWidget(server: McpServer): void {
  server.registerResource('shop', URI, { title: 'GiftGenius shop', mimeType: MIME_TYPE }, async () => ({
    contents: [{ uri: URI, mimeType: MIME_TYPE, text: await readWidget() }],
  }));
}
