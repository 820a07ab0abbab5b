import { once } from 'node:events';
import { request as httpRequest } from 'node:http';
import { connect } from 'node:net';
import { onTestFinished } from 'vitest';
import { startGateway } from '../../support/gateway.ts';

export const ALLOW_ALL = 'allow: { tools: "*", prompts: "*", resources: "*" }';
const JSON_HEADERS = { 'content-type': 'application/json', accept: 'application/json, text/event-stream' };

/** A gateway without sign-in before these upstreams, until the test ends. */
export async function front(upstreams: Record<string, string | object>, policy = ALLOW_ALL, config = {}) {
  const gateway = await startGateway({
    policy: `upstreams: [${Object.keys(upstreams)}]\n${policy}`,
    upstreams,
    config: { auth: 'none', ...config, limits: { shutdown: '200ms', ...config.limits } },
  });
  onTestFinished(gateway.close);
  return gateway;
}

/** Sends a request, or a GET if it has no body, and gathers what comes as it comes. */
export function begin(url: string, { body = undefined, headers }) {
  const request = httpRequest(url, {
    method: body ? 'POST' : 'GET',
    headers: { ...JSON_HEADERS, ...headers },
    agent: false,
  });
  const exchange = {
    status: 0,
    text: '',
    ended: false,
    messages: () => [...exchange.text.matchAll(/^(?:data: )?(\{.*\})$/gm)].map((match) => JSON.parse(match[1])),
    methods: () => exchange.messages().flatMap(({ method }) => method ?? []),
    hangUp: () => void request.destroy(),
  };
  request.on('response', (response) => {
    exchange.status = response.statusCode;
    response.setEncoding('utf8').on('data', (chunk) => (exchange.text += chunk));
  });
  request.on('error', () => {}).on('close', () => (exchange.ended = true));
  request.end(body && JSON.stringify(body));
  onTestFinished(exchange.hangUp);
  return exchange;
}

/** The standing stream of a raw client of either era, following all lists and `uris`, once it is open. */
export async function listen(url: string, client, uris: string[] = []) {
  const notifications = {
    toolsListChanged: true,
    promptsListChanged: true,
    resourcesListChanged: true,
    resourceSubscriptions: uris,
  };
  const hasSession = 'mcp-session-id' in client.headers;
  if (hasSession) for (const uri of uris) await client.request('resources/subscribe', { uri });
  const stream = begin(url, hasSession ? client : client.compose('subscriptions/listen', { notifications }));
  while (!stream.text && !stream.ended) await new Promise((resolve) => setTimeout(resolve, 5));
  return stream;
}

/** A bare connection that reads nothing until it is resumed. */
export async function socketTo(url: string) {
  const socket = connect(Number(new URL(url).port), '127.0.0.1').pause();
  socket.on('error', () => {});
  onTestFinished(() => void socket.destroy());
  await once(socket, 'connect');
  return socket;
}

/** A POST as it goes over the wire. A header that is `undefined` is left out. */
export function wire({ body, headers }) {
  const text = typeof body === 'string' ? body : JSON.stringify(body);
  const all = { host: 'localhost', ...JSON_HEADERS, 'content-length': Buffer.byteLength(text), ...headers };
  const lines = Object.entries(all).flatMap(([name, value]) => (value === undefined ? [] : `${name}: ${value}\r\n`));
  return `POST /mcp HTTP/1.1\r\n${lines.join('')}\r\n${text}`;
}
