// The conformance fixture over HTTP, once for each era.
import { randomUUID } from 'node:crypto';
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { ResultSchema } from '@modelcontextprotocol/sdk/types.js';
import { serve } from '../../upstream/support/harness.ts';
import { event, mock, STREAM } from '../../upstream/support/mock.ts';
import { CAPABILITIES, offerings } from './offerings.ts';

/** Speaks only 2026-07-28. */
export function modernFixture() {
  const listeners = new Set();
  const handlers = offerings((list) => {
    for (const response of listeners) response.write(event({ method: `notifications/${list}/list_changed` }));
  });
  const streaming =
    (handler) =>
    async ({ id, params, response }) => {
      response.writeHead(200, STREAM);
      const client = {
        capabilities: params._meta['io.modelcontextprotocol/clientCapabilities'],
        notify: (message) => response.write(event(message)),
      };
      try {
        response.end(event({ id, result: { resultType: 'complete', ...(await handler(params, client)) } }));
      } catch ({ code, message, data }) {
        response.end(event({ id, error: { code, message, data } }));
      }
    };
  const methods = {
    ...Object.fromEntries(Object.entries(handlers).map(([method, handler]) => [method, streaming(handler)])),
    initialize: ({ reply }) => void reply({ error: { code: -32601, message: 'Unknown' } }),
    'subscriptions/listen'({ params, response }) {
      listeners.add(response.writeHead(200, STREAM));
      response.write(event({ method: 'notifications/subscriptions/acknowledged', params }));
    },
  };
  return mock(methods, { capabilities: CAPABILITIES });
}

/** Speaks only 2025-11-25, on the official SDK, and asks its questions on the call's stream. */
export function legacyFixture() {
  const sessions = new Map();
  return serve(async (request, response) => {
    const known = sessions.get(request.headers['mcp-session-id']);
    if (known) return known.handleRequest(request, response);
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => void sessions.set(id, transport),
    });
    await legacyServer().connect(transport);
    await transport.handleRequest(request, response);
  });
}

function legacyServer() {
  const server = new Server({ name: 'fixture', version: '1' }, { capabilities: CAPABILITIES });
  const handlers = offerings((list) => server.notification({ method: `notifications/${list}/list_changed` }));
  server.fallbackRequestHandler = async ({ method, params }, { sendNotification, sendRequest }) => {
    const client = { capabilities: server.getClientCapabilities(), notify: sendNotification };
    let result = await handlers[method](params, client);
    while (result.inputRequests) {
      const inputResponses = {};
      for (const [key, question] of Object.entries(result.inputRequests)) {
        inputResponses[key] = await sendRequest(question, ResultSchema);
      }
      result = await handlers[method]({ ...params, inputResponses, requestState: result.requestState }, client);
    }
    return result;
  };
  return server;
}

/** One address for two servers, chosen by the era of the request. */
export const bothEras = (modern, legacy) =>
  serve((request, response) =>
    (request.headers['mcp-protocol-version'] === '2026-07-28' ? modern : legacy).handler(request, response),
  );
