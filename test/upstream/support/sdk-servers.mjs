// The same tools on both official SDKs.
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';

const say = (text) => ({ content: [{ type: 'text', text: String(text) }] });
const QUESTION = { message: 'Name?', requestedSchema: { type: 'object', properties: { name: { type: 'string' } } } };

function addTools(server, seen, { notify, signal, token }) {
  const tool = (name, handler, inputSchema = {}) => server.registerTool(name, { inputSchema }, handler);
  let count = 0;
  tool('echo', ({ text }) => say(text), { text: z.string() });
  tool('count', () => say(++count));
  tool('pid', () => say(process.pid));
  tool('progress', async (_args, context) => {
    for (const progress of [1, 2]) {
      await notify(context, { method: 'notifications/progress', params: { progressToken: token(context), progress } });
    }
    return say('done');
  });
  tool('wait', async (_args, context) => {
    signal(context).addEventListener('abort', () => seen.cancelled++);
    await notify(context, { method: 'notifications/progress', params: { progressToken: token(context), progress: 0 } });
    await sleep(60_000, undefined, { signal: signal(context) });
  });
  tool('cancelled', () => say(seen.cancelled));
  tool('grow', () => {
    tool('grown', () => say('new'));
    return say('grew');
  });
  server.registerResource('note', 'note://a', {}, () => ({ contents: [{ uri: 'note://a', text: 'A' }] }));
  server.registerPrompt('hello', {}, () => ({ messages: [] }));
  return tool;
}

export async function legacyServer(seen) {
  const { McpServer } = await import('@modelcontextprotocol/sdk/server/mcp.js');
  const server = new McpServer({ name: 'legacy', version: '1' }, { capabilities: { logging: {} }, instructions: 'Hi' });
  const tool = addTools(server, seen, {
    notify: (extra, notification) => extra.sendNotification(notification),
    signal: (extra) => extra.signal,
    token: (extra) => extra._meta.progressToken,
  });
  const ask = async (options) => say((await server.server.elicitInput(QUESTION, options)).content.name);
  tool('ask', (_args, { requestId }) => ask({ relatedRequestId: requestId }));
  tool('ask_aside', () => ask());
  tool('client', () => say(JSON.stringify([server.server.getClientVersion(), server.server.getClientCapabilities()])));
  tool('log_later', (_args, { sessionId }) => {
    for (const level of ['debug', 'error'])
      setTimeout(() => server.sendLoggingMessage({ level, data: level }, sessionId), 300);
    return say('soon');
  });
  tool('poll', async (_args, { closeSSEStream }) => {
    closeSSEStream();
    await sleep(300);
    return say('resumed');
  });
  return server;
}

export async function modernServer(seen) {
  const { McpServer, acceptedContent, inputRequired } = await import('@modelcontextprotocol/server');
  const capabilities = { resources: { subscribe: true } };
  const server = new McpServer({ name: 'modern', version: '1' }, { capabilities, instructions: 'Hi' });
  const tool = addTools(server, seen, {
    notify: ({ mcpReq }, notification) => mcpReq.notify(notification),
    signal: ({ mcpReq }) => mcpReq.signal,
    token: ({ mcpReq }) => mcpReq._meta.progressToken,
  });
  tool('ask', (_args, { mcpReq }) => {
    const answer = acceptedContent(mcpReq.inputResponses, 'who');
    return answer ? say(answer.name) : inputRequired({ inputRequests: { who: inputRequired.elicit(QUESTION) } });
  });
  tool('region', ({ region }) => say(region), { region: z.string().meta({ 'x-mcp-header': 'Region' }) });
  for (const name of seen.extraTools ?? []) tool(name, () => say(name));
  return server;
}
