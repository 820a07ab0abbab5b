import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

const flatten = (attributes) => Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

/** An OTLP/HTTP receiver on loopback, which keeps the spans that it is sent. */
export async function startReceiver(status = 200) {
  const spans = [];
  const server = createServer(async (request, response) => {
    for (const { resource, scopeSpans } of (await json(request)).resourceSpans) {
      const sent = { resource: flatten(resource.attributes), path: request.url, headers: request.headers };
      for (const span of scopeSpans.flatMap((scope) => scope.spans)) {
        spans.push({ ...span, ...sent, attributes: flatten(span.attributes) });
      }
    }
    response.writeHead(status, { 'content-type': 'application/json' }).end('{}');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return { endpoint: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, spans };
}
