import { readFile } from 'node:fs/promises';
import { type Context, Hono } from 'hono';
import { html } from 'hono/html';
import { getMimeType } from 'hono/utils/mime';

const SCRIPTS = new URL('../../dist/console/browser/', import.meta.url);
const STYLES = new URL('../../web/console/', import.meta.url);

/** The page, and the files that it loads. */
export function pages(): Hono {
  const app = new Hono();
  app.get('/', (c) => c.html(page(assetsFrom(new URL(c.req.url).pathname))));
  app.get('/assets/:file{[a-z][a-z/-]*\\.js}', (c) => sendFile(c, SCRIPTS, c.req.param('file')));
  app.get('/assets/:file{[a-z]+\\.(?:css|svg)}', (c) => sendFile(c, STYLES, c.req.param('file')));
  return app;
}

/** Relative, so that it holds under a prefix, with or without a closing slash. */
const assetsFrom = (path: string): string => `./${path.split('/').at(-1) || '.'}/console/assets`;

const page = (assets: string) => html`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Toolgate</title>
<link rel="icon" href="${assets}/icon.svg">
<link rel="stylesheet" href="${assets}/console.css">
<script type="module" src="${assets}/main.js"></script>
<noscript>The console needs JavaScript.</noscript>
</html>`;

async function sendFile(c: Context, folder: URL, file: string): Promise<Response> {
  const text = await readFile(new URL(file, folder), 'utf8').catch(() => undefined);
  return text === undefined ? c.notFound() : c.body(text, 200, { 'content-type': getMimeType(file) ?? 'text/plain' });
}
